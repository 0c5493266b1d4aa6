//! Several nodes, backups, the package, and what happens when a part fails.

mod durability;
mod faults;
mod full_disk;
mod long_writes;
mod mistakes;
mod nodes;
mod postgres;
mod quota;
mod running;
mod s3;
mod storage;
mod traces;

use guichet_testkit::{Postgres, S3};
use tempfile::TempDir;

use crate::harness::{Server, Setup};

const KEY: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";

/// The database and the blob store that the nodes of a team share.
pub(crate) struct Team {
    postgres: Postgres,
    s3: Option<S3>,
    blobs: TempDir,
}

impl Team {
    /// Starts a team whose blobs are in a folder.
    pub(crate) async fn new() -> Self {
        Self { postgres: Postgres::start().await, s3: None, blobs: tempfile::tempdir().unwrap() }
    }

    async fn with_s3() -> Self {
        let (team, s3) = tokio::join!(Self::new(), S3::start());
        Self { s3: Some(s3), ..team }
    }

    /// Gives `setup` the variables that make it a node of this team.
    pub(crate) fn admit(&self, mut setup: Setup) -> Setup {
        let in_a_folder = || vec![("GUICHET_BLOB_URL", format!("file://{}", self.blobs.path().display()))];
        setup.variables.extend([("GUICHET_DATABASE_URL", self.postgres.url()), ("GUICHET_MASTER_KEY", KEY.to_owned())]);
        setup.variables.extend(self.s3.as_ref().map_or_else(in_a_folder, S3::variables));
        setup
    }

    /// Starts two nodes at the same moment.
    pub(crate) async fn start_two_nodes(&self, settings: &str, domains: &[&str]) -> [Server; 2] {
        let node = || self.admit(Setup::new(settings, domains)).serve();
        tokio::join!(node(), node()).into()
    }
}
