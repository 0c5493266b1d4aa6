//! What must hold on SQLite and on PostgreSQL alike.

mod both_databases;
mod layers;
mod nodes;
mod quota;

use guichet_testkit::Postgres;
use tempfile::TempDir;

use crate::{
    backing::Backing,
    database::{Database, sql},
    quota::Quota,
    records::{BulkOptions, Repeats},
    store::Store,
};

const LARGE_QUOTA: Quota = Quota { megabytes: 1024 };

fn bulk(repeats: Repeats) -> BulkOptions {
    BulkOptions { repeats, quota: LARGE_QUOTA, timeout: std::time::Duration::MAX }
}

/// An installation, which can be opened many times.
pub(crate) struct TestHome {
    folder: TempDir,
    backing: Backing,
    postgres: Option<Postgres>,
}

impl TestHome {
    pub(crate) fn sqlite() -> Self {
        let backing = Backing::with_key("AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=");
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

/// As someone who has the database, and not the key.
pub(crate) async fn tamper(database: &Database, statements: &str) {
    for statement in statements.split("; ") {
        database.write(sql(statement.to_owned())).await.unwrap();
    }
}
