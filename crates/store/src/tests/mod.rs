//! Tests what must hold on SQLite and on PostgreSQL alike.

mod both_databases;
mod layers;
mod nodes;
mod quota;

use guichet_core::{
    conversation::ConversationKey,
    names::{AgentName, ProjectName},
};
use guichet_testkit::Postgres;
use serde_json::Value;
use tempfile::TempDir;

use crate::{
    config::StoreConfig,
    database::{Database, sql},
    queues::NewItem,
    quota::Quota,
    records::{BulkOptions, DuplicateKeys, NewRecord},
    store::Store,
};

const LARGE_QUOTA: Quota = Quota { megabytes: 1024 };

fn bulk(repeats: DuplicateKeys) -> BulkOptions {
    BulkOptions { repeats, quota: LARGE_QUOTA, timeout: std::time::Duration::MAX }
}

/// Holds an installation, which can be opened many times.
pub(crate) struct TestHome {
    folder: TempDir,
    backing: StoreConfig,
    postgres: Option<Postgres>,
}

impl TestHome {
    pub(crate) fn sqlite() -> Self {
        let backing = StoreConfig::with_key("AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=");
        Self { folder: tempfile::tempdir().unwrap(), backing, postgres: None }
    }

    pub(crate) async fn postgres() -> Self {
        let postgres = Postgres::start().await;
        let mut home = Self::sqlite();
        home.backing.database_url = Some(postgres.url());
        Self { postgres: Some(postgres), ..home }
    }

    pub(crate) async fn both() -> [Self; 2] {
        [Self::sqlite(), Self::postgres().await]
    }

    pub(crate) async fn open(&self) -> Store {
        Store::open(self.folder.path(), &self.backing).await.unwrap()
    }
}

/// Runs statements as someone would who has the database, and not the key.
pub(crate) async fn tamper(database: &Database, statements: &str) {
    for statement in statements.split("; ") {
        database.write(sql(statement.to_owned())).await.unwrap();
    }
}

fn record(key: &str, data: &Value) -> NewRecord {
    NewRecord::new(key.to_owned(), data.to_string(), data)
}

fn item(data: impl ToString, dedupe_key: Option<&str>) -> NewItem {
    NewItem {
        data: data.to_string(),
        priority: 0,
        max_retries: 0,
        group_key: None,
        dedupe_key: dedupe_key.map(str::to_owned),
    }
}

fn holder(project: &ProjectName, id: &str) -> ConversationKey {
    ConversationKey { project: project.clone(), agent: AgentName::local(), user: None, id: id.parse().unwrap() }
}
