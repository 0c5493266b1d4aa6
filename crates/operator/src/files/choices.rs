//! What the operator chose of one server's tools, for its ceiling or for a grant.

use anyhow::ensure;
use guichet_core::settings::{
    ServerSettings,
    grant::{Grant, MediaPolicy},
};
use serde::Deserialize;
use serde_json::{Value, json};
use toml_edit::Item;

use super::{editing::remove, lists::set_list};

pub struct Choice {
    /// `None` is all, later ones too.
    pub tools: Option<Vec<String>>,
    /// `None` leaves it as it is.
    pub media: Option<MediaPolicy>,
}

/// The setting as it stood when the operator was shown it.
#[derive(PartialEq, Deserialize)]
pub struct Seen(pub String);

#[derive(Debug, thiserror::Error)]
#[error("That was changed in guichet.toml meanwhile, so nothing was saved. Look at it again.")]
pub struct Outdated;

impl Seen {
    pub fn ceiling(server: &ServerSettings) -> Self {
        Self(json!(server.tools).to_string())
    }

    pub fn grant(grant: Option<&Grant>) -> Self {
        Self(json!(grant.map(|grant| (&grant.tools, grant.media))).to_string())
    }

    pub(super) fn check(&self, now: &Self) -> anyhow::Result<()> {
        ensure!(self == now, Outdated);
        Ok(())
    }
}

impl Choice {
    pub(crate) fn describe(&self) -> Value {
        self.tools.as_ref().map_or_else(|| json!("all"), |tools| json!(tools))
    }

    pub(super) fn write_tools(&self, table: &mut Item) {
        match &self.tools {
            Some(names) => set_list(table, "tools", names),
            None => remove(table, "tools"),
        }
    }
}
