//! Holds the operator's settings for where the master key, the databases and the blobs are kept.

/// Replaces the home's own key, databases or blobs. A field that is `None` leaves that part in the home.
#[derive(Clone, Default)]
pub struct StoreConfig {
    pub master_key: Option<String>,
    pub database_url: Option<String>,
    pub blob_url: Option<String>,
}

impl StoreConfig {
    // These environment variables set the three fields.
    pub const MASTER_KEY_VARIABLE: &str = "GUICHET_MASTER_KEY";
    pub const DATABASE_URL_VARIABLE: &str = "GUICHET_DATABASE_URL";
    pub const BLOB_URL_VARIABLE: &str = "GUICHET_BLOB_URL";

    pub fn with_key(key: &str) -> Self {
        Self { master_key: Some(key.to_owned()), ..Self::default() }
    }
}
