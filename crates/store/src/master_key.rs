//! Loads the key from which every other key is derived. The first run chooses where the key is kept.

use std::{io::Write, path::Path};

use base64::prelude::{BASE64_STANDARD, Engine};
use guichet_os::user_secret;
use secrecy::{ExposeSecret, SecretBox};
use serde::{Deserialize, Serialize};

pub use crate::key_source::{KEY_FILE, KeyError, KeySource};
use crate::{
    database::{Database, sql},
    error::StoreResult,
    key_source::DPAPI_KEY_FILE,
    random,
};

/// The table `meta` holds the [`KeyRecord`] under this name.
const KEY_RECORD_NAME: &str = "master_key";
const KEYRING_SERVICE: &str = "guichet";
const FINGERPRINT_BYTES: usize = 12;

pub struct MasterKey {
    bytes: SecretBox<[u8; 32]>,
    pub source: KeySource,
}

/// Says which key a store was set up with, and where that key was.
#[derive(Serialize, Deserialize)]
struct KeyRecord {
    source: KeySource,
    fingerprint: String,
}

impl KeyRecord {
    async fn load(database: &Database) -> StoreResult<Option<Self>> {
        let Some(json) = database.get_meta(KEY_RECORD_NAME).await? else { return Ok(None) };
        Ok(Some(serde_json::from_str(&json).map_err(|_| KeyError::DamagedRecord)?))
    }

    /// Records `key`, and returns the record that stands. Another node may be starting too, and the first one wins.
    async fn create(database: &Database, key: &MasterKey) -> StoreResult<Self> {
        let json = serde_json::json!(Self { source: key.source.clone(), fingerprint: key.fingerprint() });
        let insert = sql("INSERT INTO meta VALUES ($1, $2) ON CONFLICT DO NOTHING");
        database.write(insert.bind(KEY_RECORD_NAME).bind(json.to_string())).await?;
        Ok(Self::load(database).await?.ok_or(KeyError::DamagedRecord)?)
    }
}

impl MasterKey {
    /// Derives a key for one purpose. Neither the master key nor another purpose's key can be told from it.
    pub fn derive(&self, purpose: &'static str) -> [u8; 32] {
        blake3::derive_key(purpose, self.bytes.expose_secret())
    }

    /// Returns the key in the form that `GUICHET_MASTER_KEY` takes.
    pub fn expose(&self) -> String {
        BASE64_STANDARD.encode(self.bytes.expose_secret())
    }

    pub(crate) async fn load(database: &Database, home: &Path, from_environment: Option<&str>) -> StoreResult<Self> {
        let given = from_environment.map(|text| Self::decode(text, KeySource::Environment)).transpose()?;
        let record = KeyRecord::load(database).await?;
        let key = match (given, &record) {
            (Some(key), _) => key,
            (None, Some(record)) => Self::read(home, record.source.clone()).await?,
            (None, None) => Self::find_or_create(home).await?,
        };
        let record = match record {
            Some(record) => record,
            None => KeyRecord::create(database, &key).await?,
        };
        if key.fingerprint() != record.fingerprint {
            return Err(KeyError::Different(key.source, record.source).into());
        }
        Ok(key)
    }

    /// Takes up a key that an earlier `guichet.db` left behind. A new key goes under DPAPI, or to the keyring, or else to
    /// a file.
    async fn find_or_create(home: &Path) -> Result<Self, KeyError> {
        let path = home.join(KEY_FILE);
        if path.exists() {
            return Self::read(home, KeySource::File).await;
        }
        let new_key = BASE64_STANDARD.encode(random::bytes::<32>());
        if user_secret::IS_SUPPORTED {
            let path = home.join(DPAPI_KEY_FILE);
            if !path.exists() {
                let saved = user_secret::protect(new_key.as_bytes()).and_then(|bytes| write_key_file(&path, &bytes));
                saved.map_err(|cause| KeyError::Unsaved(path, cause))?;
            }
            return Self::read(home, KeySource::Dpapi).await;
        }
        let account = format!("master key of {}", home.display());
        match get_or_set_in_keyring(account.clone(), new_key.clone()).await {
            Ok(stored_key) => return Self::decode(&stored_key, KeySource::Keyring { account }),
            Err(error) => tracing::debug!(%error, "No keyring takes the master key, so it is kept in a file."),
        }
        write_key_file(&path, format!("{new_key}\n").as_bytes()).map_err(|cause| KeyError::Unsaved(path, cause))?;
        Self::decode(&new_key, KeySource::File)
    }

    async fn read(home: &Path, source: KeySource) -> Result<Self, KeyError> {
        let text = match &source {
            KeySource::Environment => Err("it is not set".to_owned()),
            KeySource::Keyring { account } => with_keyring(account.clone(), keyring::Entry::get_password).await,
            KeySource::File => std::fs::read_to_string(home.join(KEY_FILE)).map_err(|error| error.to_string()),
            KeySource::Dpapi => read_protected_key(home).map_err(|error| error.to_string()),
        };
        let text = text.map_err(|cause| KeyError::Missing(source.clone(), cause))?;
        Self::decode(&text, source)
    }

    fn decode(text: &str, source: KeySource) -> Result<Self, KeyError> {
        let Ok(bytes) = BASE64_STANDARD.decode(text.trim()) else { return Err(KeyError::Malformed(source)) };
        let Ok(bytes) = bytes.into_boxed_slice().try_into() else { return Err(KeyError::Malformed(source)) };
        Ok(Self { bytes: SecretBox::new(bytes), source })
    }

    fn fingerprint(&self) -> String {
        BASE64_STANDARD.encode(&self.derive("guichet master key fingerprint")[..FINGERPRINT_BYTES])
    }
}

fn read_protected_key(home: &Path) -> std::io::Result<String> {
    let bytes = user_secret::unprotect(&std::fs::read(home.join(DPAPI_KEY_FILE))?)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn write_key_file(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    // Only its owner can read a temporary file.
    let mut file = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist_noclobber(path)?;
    Ok(())
}

/// Returns the key that the keyring has for `account`, after giving it `new_key` if it had none.
async fn get_or_set_in_keyring(account: String, new_key: String) -> Result<String, String> {
    let get_or_set = move |entry: &keyring::Entry| match entry.get_password() {
        Err(keyring::Error::NoEntry) => {
            entry.set_password(&new_key)?;
            entry.get_password()
        }
        result => result,
    };
    with_keyring(account, get_or_set).await
}

async fn with_keyring(
    account: String,
    job: impl FnOnce(&keyring::Entry) -> keyring::Result<String> + Send + 'static,
) -> Result<String, String> {
    let joined = tokio::task::spawn_blocking(move || job(&keyring::Entry::new(KEYRING_SERVICE, &account)?)).await;
    joined.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
}
