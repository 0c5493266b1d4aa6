//! Stores what each upstream server offered when it was discovered, and its sign-in.

use futures::future::BoxFuture;
use guichet_core::names::ProjectName;
use jiff::Timestamp;
use serde_json::json;

use crate::{
    clock::now_micros,
    database::{Database, sql},
    envelope::{Envelope, Sealed},
    error::StoreResult,
    master_key::MasterKey,
};

pub struct UpstreamStore {
    database: Database,
    envelope: Envelope,
}

#[derive(Clone, Copy)]
pub struct StoredUpstream<'a> {
    upstreams: &'a UpstreamStore,
    project: &'a str,
    name: &'a str,
}

impl UpstreamStore {
    pub(crate) fn new(database: Database, key: &MasterKey) -> Self {
        Self { database, envelope: Envelope::new(key) }
    }

    pub fn server<'a>(&'a self, project: &'a ProjectName, name: &'a str) -> StoredUpstream<'a> {
        StoredUpstream { upstreams: self, project: project.as_str(), name }
    }

    /// Lists each server with what its latest discovery found, as JSON.
    pub async fn offers(&self, project: &ProjectName) -> StoreResult<Vec<(String, String)>> {
        let query = sql("SELECT server, offers FROM discoveries WHERE project = $1 AND offers IS NOT NULL");
        query.bind(project.as_str()).fetch_all(&self.database).await
    }
}

impl<'a> StoredUpstream<'a> {
    /// Records a discovery, and drops the offers of the earlier ones. Both arguments are JSON.
    pub fn add_discovery(self, offers: &'a str, changes: &'a str) -> BoxFuture<'a, StoreResult<()>> {
        Box::pin(async move {
            let mut transaction = self.upstreams.database.begin(&["discoveries", self.project, self.name]).await?;
            let drop_old_offers = sql("UPDATE discoveries SET offers = NULL WHERE project = $1 AND server = $2");
            drop_old_offers.bind(self.project).bind(self.name).run(&mut transaction).await?;
            let text = "INSERT INTO discoveries (project, server, time, changes, offers) VALUES ($1, $2, $3, $4, $5)";
            let add = sql(text).bind(self.project).bind(self.name).bind(now_micros()).bind(changes).bind(offers);
            add.run(&mut transaction).await?;
            transaction.commit().await
        })
    }

    /// Lists when each discovery was made and what it changed, newest first.
    pub async fn history(self) -> StoreResult<Vec<(Timestamp, String)>> {
        let text = "SELECT time, changes FROM discoveries WHERE project = $1 AND server = $2 ORDER BY id DESC";
        let query = sql(text).bind(self.project).bind(self.name);
        let dated = |(time, changes)| (Timestamp::from_microsecond(time).unwrap_or_default(), changes);
        Ok(query.fetch_all(&self.upstreams.database).await?.into_iter().map(dated).collect())
    }

    /// Returns the stored sign-in. One that was made for another `url` does not open, so its tokens never go to a new
    /// address.
    pub async fn get_sign_in(self, url: &str) -> StoreResult<Option<String>> {
        let query = sql("SELECT sealed_key, sealed_value FROM sign_ins WHERE project = $1 AND server = $2");
        let sealed: Option<Sealed> =
            query.bind(self.project).bind(self.name).fetch_optional(&self.upstreams.database).await?;
        Ok(sealed.and_then(|sealed| self.upstreams.envelope.open(&sealed, &self.label(url))))
    }

    pub async fn set_sign_in(self, url: &str, json: &str) -> StoreResult<()> {
        let Sealed { key, value } = self.upstreams.envelope.seal(json, &self.label(url));
        let query = sql("INSERT INTO sign_ins (project, server, sealed_key, sealed_value) VALUES ($1, $2, $3, $4) \
             ON CONFLICT (project, server) DO UPDATE SET sealed_key = $3, sealed_value = $4");
        self.upstreams.database.write(query.bind(self.project).bind(self.name).bind(key).bind(value)).await.map(drop)
    }

    pub async fn forget_sign_in(self) -> StoreResult<()> {
        self.delete("DELETE FROM sign_ins WHERE project = $1 AND server = $2").await
    }

    pub async fn forget_discoveries(self) -> StoreResult<()> {
        self.delete("DELETE FROM discoveries WHERE project = $1 AND server = $2").await
    }

    async fn delete(self, text: &'static str) -> StoreResult<()> {
        self.upstreams.database.write(sql(text).bind(self.project).bind(self.name)).await.map(drop)
    }

    fn label(self, url: &str) -> Vec<u8> {
        json!({"project": self.project, "server": self.name, "url": url}).to_string().into_bytes()
    }
}
