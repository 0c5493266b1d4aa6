//! The well-known hosted servers, which can be added by name alone.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use toml_edit::{DocumentMut, Table};

const LIBRARY: &str = include_str!("../../templates/library.toml");
/// The library has these keys for the operator to read. They are no settings.
const DESCRIPTIVE_KEYS: [&str; 2] = ["about", "docs"];

#[derive(Serialize, Deserialize)]
pub struct LibraryServer {
    #[serde(skip_deserializing)]
    pub name: String,
    pub about: String,
    pub url: String,
    #[serde(default = "default_transport")]
    pub transport: String,
    /// This is `none`, `oauth` or `secret`.
    #[serde(deserialize_with = "auth_kind")]
    pub auth: String,
    pub docs: String,
}

fn default_transport() -> String {
    "http".to_owned()
}

fn auth_kind<'de, D: Deserializer<'de>>(auth: D) -> Result<String, D::Error> {
    Ok(Value::deserialize(auth)?.as_str().unwrap_or("secret").to_owned())
}

pub fn list() -> anyhow::Result<Vec<LibraryServer>> {
    let by_name: BTreeMap<String, LibraryServer> = toml_edit::de::from_str(LIBRARY)?;
    Ok(by_name.into_iter().map(|(name, server)| LibraryServer { name, ..server }).collect())
}

/// Returns the server as `guichet.toml` would declare it.
pub(super) fn find_by_name(name: &str) -> Option<Table> {
    Some(declaration_of(parse_library().get(name)?.as_table()?))
}

/// Returns the server as `guichet.toml` would declare it.
pub(super) fn find_by_url(url: &str) -> Option<Table> {
    let library = parse_library();
    let (_, entry) = library.iter().find(|(_, entry)| entry["url"].as_str() == Some(url))?;
    Some(declaration_of(entry.as_table()?))
}

fn parse_library() -> DocumentMut {
    LIBRARY.parse().expect("the library is valid TOML")
}

fn declaration_of(entry: &Table) -> Table {
    entry.iter().filter(|(key, _)| !DESCRIPTIVE_KEYS.contains(key)).map(|(key, item)| (key, item.clone())).collect()
}

pub fn has(name: &str) -> bool {
    find_by_name(name).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::servers::declarations::parse_declaration;

    #[test]
    fn each_is_a_valid_server_over_https() {
        let servers = list().unwrap();
        assert!(servers.len() > 10);
        for server in servers {
            let settings = parse_declaration(&find_by_name(&server.name).unwrap()).unwrap();
            assert_eq!(settings.url.unwrap().plain.scheme(), "https");
        }
    }
}
