//! What pages write to their console, the errors that they do not catch, and Chromium's complaints about them.

use guichet_core::text::cut;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{
    masking::mask_fields,
    objects::{LoggedValues, format_value},
};
use crate::{
    cdp::{
        Session,
        log::LogEntry,
        runtime::{ConsoleApiCalled, ExceptionDetails},
    },
    state::tab::urls::short_url,
};

const MAX_MESSAGE_CHARS: usize = 2000;

/// The events of Chromium's that make a message.
pub(crate) enum ConsoleEvent {
    Call(ConsoleApiCalled),
    Exception(Box<ExceptionDetails>),
    Entry(LogEntry),
}

#[derive(Clone, Serialize, JsonSchema)]
pub(crate) struct ConsoleMessage {
    pub(crate) tab: String,
    pub(crate) level: Level,
    pub(crate) text: String,
    /// The script or the resource that it is about.
    pub(crate) source: Option<String>,
    /// The page that the tab was on, which must still be allowed when the message is read.
    #[serde(skip)]
    pub(crate) page: Option<Url>,
    #[serde(skip)]
    pub(crate) is_uncaught: bool,
    /// What was logged, if `text` has only a part of it.
    #[serde(skip)]
    pub(crate) values: Option<LoggedValues>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Level {
    Debug,
    Info,
    Warning,
    Error,
}

impl Level {
    /// Reads the name of a console's function, or the level of an entry in Chromium's log.
    fn from_protocol(name: &str) -> Self {
        match name {
            "error" | "assert" => Self::Error,
            "warning" => Self::Warning,
            "debug" | "verbose" | "trace" => Self::Debug,
            _ => Self::Info,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Debug => "debug",
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

impl ConsoleMessage {
    pub(crate) fn new(tab: &str, page: Option<Url>, session: Session, event: ConsoleEvent) -> Self {
        let message = |level, text: &str, source| Self {
            tab: tab.to_owned(),
            level,
            text: mask_fields(cut(text, MAX_MESSAGE_CHARS)),
            source,
            page,
            is_uncaught: false,
            values: None,
        };
        match event {
            ConsoleEvent::Exception(thrown) => {
                let exception = thrown.exception.as_ref().map(format_value).unwrap_or_default();
                let source = format_source(thrown.url.as_deref(), Some(thrown.line_number));
                Self { is_uncaught: true, ..message(Level::Error, &format!("{} {exception}", thrown.text), source) }
            }
            ConsoleEvent::Entry(entry) => {
                let source = format_source(entry.url.as_deref(), entry.line_number);
                message(Level::from_protocol(&entry.level), &entry.text, source)
            }
            ConsoleEvent::Call(call) => {
                let text = Vec::from_iter(call.args.iter().map(format_value)).join(" ");
                let caller = call.stack_trace.as_ref().and_then(|trace| trace.call_frames.first());
                let source = caller.and_then(|caller| format_source(Some(&caller.url), Some(caller.line_number)));
                let values = LoggedValues::if_abridged(session, call.args);
                Self { values, ..message(Level::from_protocol(&call.kind), &text, source) }
            }
        }
    }
}

/// Chromium counts lines from 0.
fn format_source(url: Option<&str>, line_number: Option<i64>) -> Option<String> {
    let url = mask_fields(&short_url(url.filter(|url| !url.is_empty())?));
    Some(match line_number {
        Some(line @ 0..) => format!("{url}:{}", line + 1),
        Some(_) | None => url,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_counts_lines_from_one() {
        assert_eq!(format_source(Some("https://a.example/a.js"), Some(0)).unwrap(), "https://a.example/a.js:1");
    }

    #[test]
    fn a_script_without_an_address_has_no_source() {
        assert_eq!(format_source(Some(""), Some(3)), None);
    }
}
