//! Gives a cell's value as JSON.

use calamine::{DataRef, ExcelDateTime};
use serde_json::Value;

/// A spreadsheet shows and keeps this many digits of a number.
pub(super) const MAX_EXACT_DIGITS: usize = 15;
/// This is the first whole number that has more digits than a spreadsheet keeps.
pub(super) const FIRST_INEXACT_NUMBER: f64 = 1e15;
const MILLISECONDS_PER_DAY: f64 = 86_400_000.0;
/// This is the day after 9999-12-31.
const FIRST_DAY_PAST_DATES: f64 = 2_958_466.0;

/// `format` is the cell's number format, such as `0.00`.
pub(super) fn to_json(value: &DataRef<'_>, format: &str) -> Value {
    match value {
        DataRef::Empty | DataRef::SharedString("") => Value::Null,
        DataRef::String(text) if text.is_empty() => Value::Null,
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.as_str().into(),
        DataRef::SharedString(text) => (*text).into(),
        DataRef::Bool(flag) => (*flag).into(),
        DataRef::Int(number) => (*number).into(),
        DataRef::Float(value) => number_to_json(*value, format),
        DataRef::DateTime(time) => time_to_json(time),
        DataRef::Error(error) => error.to_string().into(),
    }
}

fn number_to_json(value: f64, format: &str) -> Value {
    if value.fract() != 0.0 || value.abs() >= FIRST_INEXACT_NUMBER {
        return value.into();
    }
    let whole = value as i64;
    if let Ok(digits) = u64::try_from(whole)
        && let Some(code) = format_code(digits, format)
    {
        return code.into();
    }
    whole.into()
}

/// A format such as `00000` or `000-00-0000` makes a number a code, whose leading zeros belong to it.
fn format_code(number: u64, format: &str) -> Option<String> {
    // The first section is for positive numbers, and may begin with a locale or a colour in brackets.
    let format = format.split(';').next()?.rsplit(']').next()?;
    if format.matches('0').count() < 2 {
        return None;
    }
    // A place for a digit is `None`.
    let mut places = Vec::new();
    let mut characters = format.chars();
    while let Some(character) = characters.next() {
        match character {
            '0' => places.push(None),
            '-' | ' ' | '(' | ')' => places.push(Some(character)),
            '\\' => places.push(Some(characters.next()?)),
            '"' => places.extend(characters.by_ref().take_while(|quoted| *quoted != '"').map(Some)),
            _ => return None,
        }
    }
    let width = places.iter().filter(|place| place.is_none()).count();
    if !(2..=2 * MAX_EXACT_DIGITS).contains(&width) {
        return None;
    }
    let digits = format!("{number:0width$}");
    // The first place takes the digits for which there is no other.
    let (surplus, digits) = digits.split_at(digits.len() - width);
    let mut surplus = Some(surplus);
    let mut digits = digits.chars();
    let mut code = String::new();
    for place in places {
        if place.is_none() {
            code.extend(surplus.take());
        }
        code.push(place.or_else(|| digits.next())?);
    }
    Some(code)
}

/// Writes a date or a time in the forms of ISO 8601, without a zone, since a workbook has none.
fn time_to_json(time: &ExcelDateTime) -> Value {
    let days = time.as_f64();
    if !days.is_finite() || days.abs() >= FIRST_DAY_PAST_DATES || days < 0.0 && !time.is_duration() {
        return number_to_json(days, "");
    }
    if time.is_duration() || days < 1.0 {
        let sign = if days < 0.0 { "-" } else { "" };
        return format!("{sign}{}", format_clock((days.abs() * MILLISECONDS_PER_DAY).round() as u64)).into();
    }
    let (year, month, day, hour, minute, second, millisecond) = time.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    let seconds = (u64::from(hour) * 60 + u64::from(minute)) * 60 + u64::from(second);
    match seconds * 1000 + u64::from(millisecond) {
        0 => date.into(),
        milliseconds => format!("{date}T{}", format_clock(milliseconds)).into(),
    }
}

fn format_clock(milliseconds: u64) -> String {
    let seconds = milliseconds / 1000;
    let whole = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    match milliseconds % 1000 {
        0 => whole,
        rest => format!("{whole}.{rest:03}"),
    }
}

#[cfg(test)]
mod tests {
    use calamine::ExcelDateTimeType::{DateTime, TimeDelta};
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_format_of_zeros_makes_a_number_a_code() {
        let cases = [
            (1234.0, "00000", json!("01234")),
            (1234.0, "[$-409]00000;@", json!("01234")),
            (123456.0, "00000", json!("123456")),
            (1234567.0, r"000\-00\-0000", json!("001-23-4567")),
            (7.0, "\"SKU-\"000", json!("SKU-007")),
            (1234.0, "#,##0.00", json!(1234)),
            (1.0, "0.00%", json!(1)),
            (1.5, "00000", json!(1.5)),
            (-7.0, "000", json!(-7)),
        ];
        for (value, format, expected) in cases {
            assert_eq!(number_to_json(value, format), expected, "{format}");
        }
    }

    #[test]
    fn dates_and_times_are_in_iso_8601() {
        let cases = [
            (45_351.0, DateTime, false, json!("2024-02-29")),
            (43_889.0, DateTime, true, json!("2024-02-29")),
            (45_351.604_166_666_664, DateTime, false, json!("2024-02-29T14:30:00")),
            (45_351.999_999_999_9, DateTime, false, json!("2024-03-01")),
            (0.375, DateTime, false, json!("09:00:00")),
            (1.5, TimeDelta, false, json!("36:00:00")),
            (-3.0, DateTime, false, json!(-3)),
        ];
        for (days, kind, is_1904, expected) in cases {
            assert_eq!(time_to_json(&ExcelDateTime::new(days, kind, is_1904)), expected);
        }
    }
}
