//! A bar chart.

use jiff::Timestamp;
use maud::{Markup, html};

use super::text::local;

pub(crate) struct Bar {
    pub(crate) time: Timestamp,
    pub(crate) value: u64,
    /// Drawn paler, behind it.
    pub(crate) behind: u64,
    pub(crate) words: String,
}

/// `figure` and `about` say in words what the bars show. `top` spells the height of the tallest.
pub(crate) fn chart(name: &str, figure: String, about: String, top: impl Fn(u64) -> String, bars: &[Bar]) -> Markup {
    let tallest = bars.iter().map(|bar| bar.value.max(bar.behind)).max().unwrap_or(0);
    let height = |value: u64| (value * 100).div_ceil(tallest.max(1)).max(if value > 0 { 3 } else { 0 });
    let hour = |bar: &Bar| local(bar.time).strftime("%H:%M").to_string();
    html! {
        figure.card.chart data-series=(name.to_lowercase()) {
            figcaption { span.quiet { (name) } strong { (figure) } span.quiet { (about) } }
            div.axis { span { @if tallest > 0 { (top(tallest)) } } }
            svg viewBox={ "0 0 " (bars.len() * 10) " 100" } preserveAspectRatio="none" role="img" aria-label={ (name) " over time" } {
                @for (place, bar) in bars.iter().enumerate() {
                    g {
                        title { (hour(bar)) ": " (bar.words) }
                        rect.slot x=(place * 10) width="10" height="100" {}
                        @for (class, value) in [("behind", bar.behind), ("front", bar.value)] {
                            @if value > 0 { rect class=(class) x=(place * 10 + 1) width="8" y=(100 - height(value)) height=(height(value)) {} }
                        }
                    }
                }
            }
            div.axis { span { (bars.first().map(hour).unwrap_or_default()) } span { "now" } }
        }
    }
}
