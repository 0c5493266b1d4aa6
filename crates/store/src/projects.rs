//! Finds out whether anything is stored under a project's name.

use guichet_core::names::ProjectName;

use crate::{Store, StoreResult, database::sql};

const TABLES: [&str; 7] = ["records", "documents", "items", "rosters", "secrets", "sign_ins", "tokens"];

impl Store {
    pub async fn has_data_of(&self, project: &ProjectName) -> StoreResult<bool> {
        let any = TABLES.map(|table| format!("EXISTS (SELECT 1 FROM {table} WHERE project = $1)")).join(" OR ");
        sql(format!("SELECT {any}")).bind(project.as_str()).one(&self.database).await
    }
}
