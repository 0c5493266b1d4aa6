//! The server's own log, on standard error.

use std::io::{self, IsTerminal, Write};

use anyhow::bail;
use guichet_core::secret::redaction::mask_url_passwords;
use tracing::{Level, Metadata};
use tracing_subscriber::{EnvFilter, filter::filter_fn, layer::SubscriberExt, util::SubscriberInitExt};

pub(super) fn start(level: Level) -> anyhow::Result<()> {
    let filter = EnvFilter::try_from_env("GUICHET_LOG").unwrap_or_else(|_| EnvFilter::new(format!("guichet={level}")));
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(|| MaskingWriter);
    let log = log.log_internal_errors(false);
    match format().as_str() {
        "" | "text" => log.with_ansi(io::stderr().is_terminal()).finish().with(filter_fn(is_ours)).init(),
        "json" => log.json().flatten_event(true).finish().with(filter_fn(is_ours)).init(),
        other => bail!("GUICHET_LOG_FORMAT is \"{other}\". Write text or json."),
    }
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
