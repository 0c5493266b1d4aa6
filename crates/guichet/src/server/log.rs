//! The server's own log, on standard error.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, bail};
use guichet_core::secret::redaction::mask_url_passwords;
use opentelemetry_sdk::trace::Tracer;
use tracing::{Level, Metadata};
use tracing_subscriber::{
    Layer,
    filter::{FilterExt, Targets, filter_fn},
    layer::SubscriberExt,
    util::SubscriberInitExt,
};

/// Begins the log. With a `tracer`, the spans of calls are exported too, without the lines that are logged in them.
pub(super) fn start(level: Level, tracer: Option<Tracer>) -> anyhow::Result<()> {
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(|| MaskingWriter);
    let lines = lines.log_internal_errors(false);
    let lines = match format().as_str() {
        "" | "text" => lines.with_ansi(io::stderr().is_terminal()).boxed(),
        "json" => lines.json().flatten_event(true).with_span_list(false).boxed(),
        other => bail!("GUICHET_LOG_FORMAT is \"{other}\". Write text or json."),
    };
    let wanted = match std::env::var("GUICHET_LOG").unwrap_or_default().as_str() {
        "" => Targets::new().with_default(level),
        filter => filter.parse().context("GUICHET_LOG cannot be read. Write it like guichet=debug")?,
    };
    let lines = lines.with_filter(filter_fn(is_ours).and(wanted));
    let traces = tracer.map(|tracer| {
        let layer = tracing_opentelemetry::layer().with_tracer(tracer);
        let layer = layer.with_location(false).with_threads(false).with_target(false).with_tracked_inactivity(false);
        layer.with_filter(filter_fn(|metadata| metadata.is_span() && is_ours(metadata)))
    });
    tracing_subscriber::registry().with(lines).with(traces).init();
    Ok(())
}

/// Libraries log whole requests and replies, at every level, and know nothing of what is secret in them.
fn is_ours(metadata: &Metadata<'_>) -> bool {
    metadata.target().starts_with("guichet")
}

/// Writes to standard error, without the passwords of addresses. It is given each event in one piece.
struct MaskingWriter;

impl Write for MaskingWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(mask_url_passwords(&String::from_utf8_lossy(event)).as_bytes())?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}

/// Whether the log has begun, and whatever reads it expects nothing but JSON.
pub(crate) fn is_json() -> bool {
    tracing::dispatcher::has_been_set() && format() == "json"
}

fn format() -> String {
    std::env::var("GUICHET_LOG_FORMAT").unwrap_or_default().to_lowercase()
}
