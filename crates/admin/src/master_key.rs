//! Shows the master key to the operator.

use serde_json::json;

use crate::handles::HomeAdmin;

/// Gives the key to `show`, once the audit log says that it was asked for.
pub async fn reveal<Error: Into<anyhow::Error>>(
    admin: &HomeAdmin,
    show: impl FnOnce(String) -> Result<(), Error>,
) -> anyhow::Result<()> {
    admin.audit().record("key", json!({}), async { show(admin.store().key.expose()) }).await
}
