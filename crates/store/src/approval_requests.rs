//! Stores the approval requests that nodes show each other. A request holds arguments unmasked, so it is sealed. An
//! answer is sealed too, so that someone who can only write to the database approves nothing.

use crate::{
    database::{Database, FromRow, SqlRow, sql},
    envelope::{Envelope, Sealed},
    error::StoreResult,
    master_key::MasterKey,
};

pub struct ApprovalRequests {
    database: Database,
    envelope: Envelope,
    node_id: i64,
}

/// Says where a request stands.
pub struct SharedRequestStatus {
    pub id: String,
    /// Whether this node posted the request.
    pub is_ours: bool,
    pub is_waiting: bool,
    /// The answer is JSON. One that does not unseal counts as none.
    pub answer: Option<String>,
}

struct RequestRow {
    id: String,
    is_ours: bool,
    is_waiting: bool,
    answer: Option<Sealed>,
}

impl FromRow for RequestRow {
    fn read(row: &mut SqlRow) -> StoreResult<Self> {
        let (id, is_ours, is_waiting) = row.take()?;
        let answer = match row.take()? {
            (Some(key), Some(value)) => Some(Sealed { key, value }),
            _ => None,
        };
        Ok(Self { id, is_ours, is_waiting, answer })
    }
}

/// Ties a sealed request or answer to its id, so that it cannot be moved to another row.
fn label(part: &str, id: &str) -> Vec<u8> {
    format!("{part} {id}").into_bytes()
}

impl ApprovalRequests {
    pub(crate) fn new(database: Database, key: &MasterKey, node_id: i64) -> Self {
        Self { database, envelope: Envelope::new(key), node_id }
    }

    /// Lists the requests of this node, and of the other nodes that are present.
    pub async fn list(&self) -> StoreResult<Vec<SharedRequestStatus>> {
        let query = sql("SELECT id, node = $1, is_waiting, answer_key, answer_value FROM requests \
                         WHERE node = $1 OR is_present(node)");
        let rows: Vec<RequestRow> = query.bind(self.node_id).fetch_all(&self.database).await?;
        let unseal = |RequestRow { id, is_ours, is_waiting, answer }| {
            let answer = answer.and_then(|sealed| self.envelope.open(&sealed, &label("answer", &id)));
            SharedRequestStatus { id, is_ours, is_waiting, answer }
        };
        Ok(rows.into_iter().map(unseal).collect())
    }

    /// Returns the JSON that a request was posted with.
    pub async fn get(&self, id: &str) -> StoreResult<Option<String>> {
        let query = sql("SELECT sealed_key, sealed_value FROM requests WHERE id = $1").bind(id);
        let sealed: Option<Sealed> = query.fetch_optional(&self.database).await?;
        Ok(sealed.and_then(|sealed| self.envelope.open(&sealed, &label("request", id))))
    }

    /// Adds a request. If this node has posted it already, only `is_waiting` changes.
    pub async fn post(&self, id: &str, json: &str, is_waiting: bool) -> StoreResult<()> {
        let upsert = sql("INSERT INTO requests VALUES ($1, $2, $3, $4, $5) \
                          ON CONFLICT (id) DO UPDATE SET is_waiting = $3 WHERE requests.node = $2");
        let Sealed { key, value } = self.envelope.seal(json, &label("request", id));
        self.database.write(upsert.bind(id).bind(self.node_id).bind(is_waiting).bind(key).bind(value)).await?;
        Ok(())
    }

    /// Answers a request, and returns whether this was the first answer. Returns `None` if there is no such request.
    pub async fn answer(&self, id: &str, json: &str) -> StoreResult<Option<bool>> {
        let update = sql("UPDATE requests SET answer_key = COALESCE(answer_key, $2), \
                          answer_value = COALESCE(answer_value, $3) WHERE id = $1 RETURNING answer_key = $2");
        let Sealed { key, value } = self.envelope.seal(json, &label("answer", id));
        update.bind(id).bind(key).bind(value).fetch_optional(&mut self.database.writer().await?).await
    }

    pub async fn remove(&self, id: &str) -> StoreResult<()> {
        self.database.write(sql("DELETE FROM requests WHERE id = $1").bind(id)).await?;
        Ok(())
    }
}
