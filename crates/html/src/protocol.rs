//! What the server asks of a reader's process, and what that answers. Each is one line of JSON.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::Url;

#[derive(Serialize, Deserialize)]
pub struct ReadRequest {
    pub html: String,
    pub url: Url,
    pub reader: Reader,
    /// Selects the part of the page that is read, or the items of [`Reader::Extract`].
    pub selector: Option<String>,
    /// Selects the elements whose links are given beside the content.
    pub links_in: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Reader {
    Markdown,
    Text,
    Links,
    Table { index: Option<usize> },
    Extract { fields: Vec<(String, String)> },
}

#[derive(Serialize, Deserialize)]
pub struct PageContent {
    pub title: String,
    pub content: Content,
    pub links: Option<Vec<Link>>,
    /// Whether the page has scripts, and so little came of reading it that they may be what draws it.
    pub may_need_javascript: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Content {
    Text(String),
    Links(Vec<Link>),
    Table { headers: Vec<String>, rows: Vec<Vec<String>>, index: usize, table_count: usize },
    Items(Vec<Map<String, Value>>),
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Link {
    pub text: String,
    pub url: String,
}
