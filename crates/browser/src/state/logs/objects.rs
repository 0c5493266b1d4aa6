//! Reads the fields of the objects that a page has logged. Chromium's event has only the first five, one level deep.
//! They are read when they are asked for, as in a browser's console, and no code of the page's runs for it.

use std::sync::Arc;

use futures::future::{BoxFuture, FutureExt};
use serde_json::{Map, Value, json};

use super::console::shown;
use crate::state::chromium::cdp::{Session, text};

const MAX_DEPTH: usize = 5;
/// For all the objects of one message.
const MAX_FIELDS: usize = 200;
/// Chromium would send every item of a longer array.
const MAX_ARRAY_LENGTH: usize = 10_000;
const MAX_KEPT_BYTES: usize = 16 << 10;
const OMITTED: &str = "…";

#[derive(Clone)]
pub(crate) struct LoggedValues {
    session: Session,
    values: Arc<[Value]>,
}

impl LoggedValues {
    /// `values` is a list of Chromium's `RemoteObject`s.
    pub(super) fn if_abridged(session: Session, values: &Value) -> Option<Self> {
        let list = values.as_array()?;
        if !list.iter().any(is_abridged) || values.to_string().len() > MAX_KEPT_BYTES {
            return None;
        }
        Some(Self { session, values: list.as_slice().into() })
    }

    /// The message with its objects as JSON. It is `None` once their page has gone.
    pub(crate) async fn expand(&self) -> Option<String> {
        let mut room = MAX_FIELDS;
        let mut parts = Vec::new();
        for value in self.values.iter() {
            if is_abridged(value) {
                parts.push(self.read(value, MAX_DEPTH, &mut room).await?.to_string());
            } else {
                parts.push(shown(value));
            }
        }
        Some(parts.join(" "))
    }

    fn read<'a>(&'a self, object: &'a Value, depth: usize, room: &'a mut usize) -> BoxFuture<'a, Option<Value>> {
        async move {
            if !has_fields(object) {
                return Some(object.get("value").cloned().unwrap_or_else(|| summary_of(object)));
            }
            if depth == 0 || *room == 0 {
                return Some(OMITTED.into());
            }
            let params = json!({"objectId": object["objectId"], "ownProperties": true});
            let reply = self.session.call("Runtime.getProperties", params).await.ok()?;
            let mut fields = Map::new();
            for property in reply["result"].as_array()?.iter().filter(|property| property["enumerable"] == true) {
                if *room == 0 {
                    fields.insert(OMITTED.to_owned(), OMITTED.into());
                    break;
                }
                *room -= 1;
                let value = match property.get("value") {
                    Some(value) => self.read(value, depth - 1, room).await?,
                    None => "(getter)".into(),
                };
                fields.insert(text(&property["name"]).to_owned(), value);
            }
            Some(if object["subtype"] == "array" {
                fields.into_iter().map(|(_, item)| item).collect()
            } else {
                fields.into()
            })
        }
        .boxed()
    }
}

/// Whether it is a plain object or an array, and not such as an element, a date or a window.
fn has_fields(object: &Value) -> bool {
    let length = text(&object["description"]).split(['(', ')']).nth(1).and_then(|length| length.parse::<usize>().ok());
    match object["subtype"].as_str() {
        None => object["type"] == "object" && object["className"] != "Window",
        Some("array") => length.is_some_and(|length| length <= MAX_ARRAY_LENGTH),
        Some(_) => false,
    }
}

fn is_abridged(object: &Value) -> bool {
    let is_cut = |property: &Value| {
        property["type"] == "object" && property["subtype"] != "null" || text(&property["value"]).contains(OMITTED)
    };
    let preview = &object["preview"];
    let mut properties = preview["properties"].as_array().into_iter().flatten();
    has_fields(object) && (preview.is_null() || preview["overflow"] == true || properties.any(is_cut))
}

/// A function's description is its whole source.
fn summary_of(object: &Value) -> Value {
    if object["type"] == "function" { "(function)".into() } else { shown(object).into() }
}
