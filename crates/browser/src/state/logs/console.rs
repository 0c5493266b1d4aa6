//! What pages write to their console, the errors that they do not catch, and Chromium's complaints about them.

use guichet_core::text::cut;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::{masking::mask_fields, objects::LoggedValues};
use crate::state::{
    chromium::cdp::{Session, text},
    tab::event::short_url,
};

const MAX_MESSAGE_LENGTH: usize = 2000;

#[derive(Clone, Serialize, JsonSchema)]
pub(crate) struct Message {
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

impl Message {
    /// From `Runtime.consoleAPICalled`, `Runtime.exceptionThrown` or `Log.entryAdded`.
    pub(crate) fn read(tab: &str, page: Option<Url>, session: Session, params: &Value) -> Self {
        let thrown = &params["exceptionDetails"];
        let entry = &params["entry"];
        let (kind, said, place) = if thrown.is_object() {
            ("error", format!("{} {}", text(&thrown["text"]), shown(&thrown["exception"])), thrown)
        } else if entry.is_object() {
            (text(&entry["level"]), text(&entry["text"]).to_owned(), entry)
        } else {
            let parts = params["args"].as_array().into_iter().flatten().map(shown);
            (text(&params["type"]), Vec::from_iter(parts).join(" "), &params["stackTrace"]["callFrames"][0])
        };
        let level = match kind {
            "error" | "assert" => Level::Error,
            "warning" => Level::Warning,
            "debug" | "verbose" | "trace" => Level::Debug,
            _ => Level::Info,
        };
        let line = place["lineNumber"].as_u64().map(|line| format!(":{}", line + 1)).unwrap_or_default();
        let source =
            place["url"].as_str().filter(|url| !url.is_empty()).map(|url| mask_fields(&short_url(url)) + &line);
        let text = mask_fields(cut(&said, MAX_MESSAGE_LENGTH));
        let values = LoggedValues::if_abridged(session, &params["args"]);
        Self { tab: tab.to_owned(), level, text, source, page, is_uncaught: thrown.is_object(), values }
    }
}

/// A value of the page's as the console would print it.
pub(crate) fn shown(object: &Value) -> String {
    let properties = object["preview"]["properties"].as_array();
    let value = |property: &Value| {
        if property["type"] == "string" { property["value"].to_string() } else { text(&property["value"]).to_owned() }
    };
    let list = |entry: &dyn Fn(&Value) -> String| {
        let more = (object["preview"]["overflow"] == true).then(|| "…".to_owned());
        Vec::from_iter(properties.into_iter().flatten().map(entry).chain(more)).join(", ")
    };
    match (object.get("value"), object["subtype"].as_str()) {
        (Some(Value::String(words)), _) => words.clone(),
        (Some(plain), _) => plain.to_string(),
        (None, Some("array")) if properties.is_some() => format!("[{}]", list(&value)),
        (None, None) if properties.is_some() => {
            format!("{{{}}}", list(&|property| format!("{}: {}", property["name"], value(property))))
        }
        (None, _) => object["description"].as_str().unwrap_or(text(&object["type"])).to_owned(),
    }
}
