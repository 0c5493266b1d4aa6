//! `storage_get`, `storage_set` and `storage_clear`.

use std::collections::BTreeMap;

use guichet_core::{
    error::ToolResult,
    policy::flow::Payload,
    spec::{Audience, ToolPolicy},
    tool::{
        builtin::given,
        call::Call,
        output::{Done, Reply},
    },
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::action::Action;
use crate::{acting::target::ActionTarget, page::Page};

const POLICY: ToolPolicy = ToolPolicy::ACTS.audience(Audience::NotThePublic);

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Area {
    #[default]
    Local,
    Session,
}

async fn call_if_approved<T: DeserializeOwned>(page: &Page, function: &str, request: Value) -> ToolResult<T> {
    // Waiting for the document comes first, so that the check is of the one that will answer.
    page.our_world(page.main_frame()).await?;
    page.check_approved(page.main_frame())?;
    Ok(page.call_script(page.main_frame(), function, request).await?)
}

/// Gives what the current page's site keeps in localStorage or sessionStorage.
#[derive(Deserialize, JsonSchema)]
pub(super) struct StorageGet {
    /// Default: all.
    key: Option<String>,
    /// Default: local.
    #[serde(default)]
    area: Area,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct StoredItems {
    items: BTreeMap<String, String>,
}

impl Reply for StoredItems {
    fn text(&self) -> String {
        let lines = self.items.iter().map(|(key, value)| format!("{}: {}", json!(key), json!(value)));
        Self::lines_or(lines, "Nothing is stored there.")
    }
}

impl Action for StorageGet {
    const NAME: &str = "storage_get";
    const POLICY: ToolPolicy = POLICY.secret_result();
    type Reply = StoredItems;

    fn targets(&self, _: &Call) -> ToolResult<Vec<ActionTarget>> {
        Ok(vec![ActionTarget::Document])
    }

    async fn act(self, page: &Page, _: &Call) -> ToolResult<StoredItems> {
        let pairs: Vec<_> =
            call_if_approved(page, "readStorage", json!({"area": self.area, "key": given(&self.key)})).await?;
        page.check_approved(page.main_frame())?;
        Ok(StoredItems { items: pairs.into_iter().collect() })
    }
}

/// Sets an item in the current page's localStorage or sessionStorage.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct StorageSet {
    /// The item's key.
    key: String,
    /// Its text.
    value: String,
    /// Default: local.
    #[serde(default)]
    area: Area,
}

impl Action for StorageSet {
    const NAME: &str = "storage_set";
    const POLICY: ToolPolicy = POLICY.sensitive(&["value"]).trusted();
    type Reply = Done;

    fn targets(&self, _: &Call) -> ToolResult<Vec<ActionTarget>> {
        Ok(vec![ActionTarget::Document])
    }

    fn payload(&self) -> Payload {
        Payload::Opaque
    }

    async fn act(self, page: &Page, _: &Call) -> ToolResult<Done> {
        call_if_approved::<()>(page, "writeStorage", json!(self)).await?;
        Ok(Done::new("The item is stored."))
    }
}

/// Deletes one item, or all, from the current page's localStorage or sessionStorage.
#[derive(Deserialize, JsonSchema)]
pub(super) struct StorageClear {
    /// Default: all.
    key: Option<String>,
    /// Default: local.
    #[serde(default)]
    area: Area,
}

impl Action for StorageClear {
    const NAME: &str = "storage_clear";
    const POLICY: ToolPolicy = POLICY.trusted();
    type Reply = Done;

    fn targets(&self, _: &Call) -> ToolResult<Vec<ActionTarget>> {
        Ok(vec![ActionTarget::Document])
    }

    async fn act(self, page: &Page, _: &Call) -> ToolResult<Done> {
        let deleted: usize =
            call_if_approved(page, "clearStorage", json!({"area": self.area, "key": given(&self.key)})).await?;
        Ok(Done::new(format!("Deleted {deleted} {}.", if deleted == 1 { "item" } else { "items" })))
    }
}
