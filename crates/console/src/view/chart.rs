//! Draws a bar chart.

use jiff::Timestamp;
use maud::{Markup, Render, html};

use super::text::{clock, time_since};

/// A bar for a value above zero is at least this tall, out of 100, so that it can be seen.
const MIN_BAR_HEIGHT: u64 = 3;

pub(crate) struct Chart {
    pub(crate) name: &'static str,
    /// The headline and the caption say in words what the bars show.
    pub(crate) headline: String,
    pub(crate) caption: String,
    /// Spells the value of the tallest bar for the axis.
    pub(crate) format_value: fn(u64) -> String,
    pub(crate) bars: Vec<Bar>,
}

pub(crate) struct Bar {
    pub(crate) time: Timestamp,
    pub(crate) value: u64,
    /// This second value is drawn paler, behind the first.
    pub(crate) background_value: u64,
    pub(crate) tooltip: String,
}

impl Render for Chart {
    fn render(&self) -> Markup {
        let Self { name, headline, caption, format_value, bars } = self;
        let tallest = bars.iter().map(|bar| bar.value.max(bar.background_value)).max().unwrap_or(0);
        html! {
            figure.card.chart data-series=(name.to_lowercase()) {
                figcaption { span.quiet { (name) } strong { (headline) } span.quiet { (caption) } }
                div.axis { span { @if tallest > 0 { (format_value(tallest)) } } }
                svg viewBox={ "0 0 " (bars.len() * 10) " 100" } preserveAspectRatio="none" role="img"
                    aria-label={ (name) " over time" } {
                    @for (index, bar) in bars.iter().enumerate() { (bar.draw(index * 10, tallest)) }
                }
                div.axis { span { @if let Some(first) = bars.first() { (clock(first.time)) } } span { "now" } }
            }
        }
    }
}

impl Bar {
    fn draw(&self, x: usize, tallest: u64) -> Markup {
        html! {
            g {
                title { (time_since(self.time)) ": " (self.tooltip) }
                rect.slot x=(x) width="10" height="100" {}
                @for (class, value) in [("behind", self.background_value), ("front", self.value)] {
                    @if value > 0 {
                        @let height = (value * 100).div_ceil(tallest).max(MIN_BAR_HEIGHT);
                        rect class=(class) x=(x + 1) width="8" y=(100 - height) height=(height) {}
                    }
                }
            }
        }
    }
}
