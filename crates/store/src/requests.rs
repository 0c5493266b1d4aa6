//! The approval requests that nodes show each other. They hold arguments unmasked, so they are sealed, and so is an
//! answer: whoever can only write to the database approves nothing.

use crate::{
    database::{Database, sql},
    envelope::Envelope,
    error::StoreResult,
    master_key::MasterKey,
};

pub struct Requests {
    database: Database,
    envelope: Envelope,
    node: i64,
}

pub struct Posted {
    pub id: String,
    pub is_ours: bool,
    pub is_waiting: bool,
    /// JSON.
    pub answer: Option<String>,
}

type Row = (String, bool, bool, Option<Vec<u8>>, Option<Vec<u8>>);

fn label(part: &str, id: &str) -> Vec<u8> {
    format!("{part} {id}").into_bytes()
}

impl Requests {
    pub(crate) fn new(database: Database, key: &MasterKey, node: i64) -> Self {
        Self { database, envelope: Envelope::new(key), node }
    }

    /// This node's, and those of the others that are present.
    pub async fn all(&self) -> StoreResult<Vec<Posted>> {
        let all = sql("SELECT id, node = $1, is_waiting, answer_key, answer_value FROM requests \
                       WHERE node = $1 OR is_present(node)");
        let read = |(id, is_ours, is_waiting, key, value): Row| {
            let answer =
                key.zip(value).and_then(|(key, value)| self.envelope.open(&key, &value, &label("answer", &id)));
            Posted { id, is_ours, is_waiting, answer }
        };
        Ok(all.bind(self.node).fetch_all(&self.database).await?.into_iter().map(read).collect())
    }

    pub async fn get(&self, id: &str) -> StoreResult<Option<String>> {
        let get = sql("SELECT sealed_key, sealed_value FROM requests WHERE id = $1").bind(id);
        let sealed: Option<(Vec<u8>, Vec<u8>)> = get.fetch_optional(&self.database).await?;
        Ok(sealed.and_then(|(key, value)| self.envelope.open(&key, &value, &label("request", id))))
    }

    pub async fn post(&self, id: &str, json: &str, is_waiting: bool) -> StoreResult<()> {
        let post = sql("INSERT INTO requests VALUES ($1, $2, $3, $4, $5) \
                        ON CONFLICT (id) DO UPDATE SET is_waiting = $3 WHERE requests.node = $2");
        let sealed = self.envelope.seal(json, &label("request", id));
        self.database.write(post.bind(id).bind(self.node).bind(is_waiting).bind_all(sealed)).await.map(drop)
    }

    /// Returns whether it was the first answer, if the request is posted.
    pub async fn answer(&self, id: &str, json: &str) -> StoreResult<Option<bool>> {
        let answer = sql("UPDATE requests SET answer_key = COALESCE(answer_key, $2), \
                          answer_value = COALESCE(answer_value, $3) WHERE id = $1 RETURNING answer_key = $2");
        let sealed = self.envelope.seal(json, &label("answer", id));
        answer.bind(id).bind_all(sealed).fetch_optional(&mut self.database.writer().await?).await
    }

    pub async fn remove(&self, id: &str) -> StoreResult<()> {
        self.database.write(sql("DELETE FROM requests WHERE id = $1").bind(id)).await.map(drop)
    }
}
