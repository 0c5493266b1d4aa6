//! The format of the small JSON files in which Guichet keeps notes of its own in the home.

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::source::SourceFile;

const FORMAT: u32 = 2;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

/// A file that does not exist reads as the default.
pub fn parse<T: DeserializeOwned + Default>(source: &SourceFile) -> anyhow::Result<T> {
    if !source.exists {
        return Ok(T::default());
    }
    let path = source.path.display();
    let damaged = || format!("{path} is damaged. Delete it, and Guichet forgets what it held");
    let Versioned::<()> { format, .. } = serde_json::from_str(&source.text).with_context(damaged)?;
    ensure!(format <= FORMAT, "{path} was written by a later version of Guichet (format {format}). Upgrade Guichet.");
    Ok(serde_json::from_str::<Versioned<T>>(&source.text).with_context(damaged)?.content)
}

pub fn to_text(content: impl Serialize) -> anyhow::Result<String> {
    Ok(serde_json::to_string_pretty(&Versioned { format: FORMAT, content })? + "\n")
}
