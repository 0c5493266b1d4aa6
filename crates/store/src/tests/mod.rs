//! What must hold on SQLite and on PostgreSQL alike.

mod alike;
mod layers;
mod quota;
mod sharing;

use guichet_testkit::Postgres;
use tempfile::TempDir;

use crate::{
    Backing, Store,
    database::{Database, sql},
    quota::Quota,
    records::{BulkOptions, Repeats},
};

const AMPLE: Quota = Quota { megabytes: 1024 };

fn bulk(repeats: Repeats) -> BulkOptions {
    BulkOptions { repeats, quota: AMPLE, timeout: std::time::Duration::MAX }
}

/// An installation, which can be opened many times.
pub(crate) struct Rig {
    home: TempDir,
    backing: Backing,
    postgres: Option<Postgres>,
}

impl Rig {
    pub(crate) fn sqlite() -> Self {
        let backing = Backing::with_key("AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=");
        Self { home: tempfile::tempdir().unwrap(), backing, postgres: None }
    }

    pub(crate) async fn postgres() -> Self {
        let postgres = Postgres::start().await;
        let mut rig = Self::sqlite();
        rig.backing.database_url = Some(postgres.url());
        Self { postgres: Some(postgres), ..rig }
    }

    pub(crate) async fn both() -> [Self; 2] {
        [Self::sqlite(), Self::postgres().await]
    }

    pub(crate) async fn open(&self) -> Store {
        Store::open(self.home.path(), &self.backing).await.unwrap()
    }
}

/// As someone who has the database, and not the key.
pub(crate) async fn tamper(database: &Database, statements: &str) {
    for statement in statements.split("; ") {
        database.write(sql(statement.to_owned())).await.unwrap();
    }
}
