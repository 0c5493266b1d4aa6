//! Spells times, sizes and names as people read them.

use guichet_core::{conversation::ConversationKey, text::visible};
use jiff::Timestamp;
use maud::{Markup, html};

/// Shows the time of day, and the date unless it is today. The script spells it anew, in the browser's zone.
pub(crate) fn clock(time: Timestamp) -> Markup {
    html! { time datetime=(format!("{time:.3}")) data-clock { (time.strftime("%F %T UTC")) } }
}

pub(crate) fn ago(time: Timestamp) -> Markup {
    html! { time datetime=(format!("{time:.3}")) { (time_since(time)) } }
}

pub(crate) fn time_since(time: Timestamp) -> String {
    match time.duration_until(Timestamp::now()).as_mins() {
        ..1 => "just now".to_owned(),
        minutes @ ..60 => format!("{minutes} min ago"),
        minutes @ ..2880 => format!("{} h ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1440),
    }
}

pub(crate) fn duration(ms: i64) -> String {
    match ms {
        ..1 => "<1 ms".to_owned(),
        1..1000 => format!("{ms} ms"),
        1000..60_000 => format!("{:.1} s", ms as f64 / 1000.0),
        _ => format!("{} min {} s", ms / 60_000, ms / 1000 % 60),
    }
}

pub(crate) fn file_size(bytes: u64) -> String {
    match bytes {
        ..1000 => format!("{bytes} B"),
        1000..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}

/// Groups the digits, as in `1,234`.
pub(crate) fn number(number: impl ToString) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    Vec::from_iter(groups).join(",")
}

/// Spells an amount with its noun, as in `1 row` or `1,234 rows`.
pub(crate) fn counted(amount: impl ToString, noun: &str) -> String {
    let amount = number(amount);
    format!("{amount} {noun}{}", if amount == "1" { "" } else { "s" })
}

pub(crate) fn comma_separated(items: &[impl ToString]) -> String {
    Vec::from_iter(items.iter().map(ToString::to_string)).join(", ")
}

/// Names a conversation as `agent / conversation`, with the user for whom it acts.
pub(crate) fn caller(key: &ConversationKey) -> String {
    let user = key.user.as_ref().map(|user| format!(", for {}", visible(user.as_str())));
    format!("{} / {}{}", key.agent, key.id, user.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_spelled_in_the_unit_that_fits() {
        assert_eq!([0, 999, 1500, 61_000].map(duration), ["<1 ms", "999 ms", "1.5 s", "1 min 1 s"]);
    }

    #[test]
    fn an_amount_has_grouped_digits_and_a_plural() {
        assert_eq!([0, 1, 1_234_567].map(|rows| counted(rows, "row")), ["0 rows", "1 row", "1,234,567 rows"]);
    }
}
