//! The key from which every other key is derived, and the one-time choice of where it is kept.

use std::{io::Write, path::Path};

use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::{ExposeSecret, SecretBox};
use serde::{Deserialize, Serialize};

pub use crate::key_source::{FILE, KeyError, KeySource};
use crate::{
    database::{Database, sql},
    error::StoreResult,
    random,
};

const RECORD: &str = "master_key";

pub struct MasterKey {
    bytes: SecretBox<[u8; 32]>,
    pub source: KeySource,
}

#[derive(Serialize, Deserialize)]
struct Record {
    source: KeySource,
    fingerprint: String,
}

impl MasterKey {
    /// A key for one purpose, from which neither the master key nor another purpose's key can be told.
    pub fn derive(&self, purpose: &'static str) -> [u8; 32] {
        blake3::derive_key(purpose, self.bytes.expose_secret())
    }

    /// As `GUICHET_MASTER_KEY` takes it.
    pub fn expose(&self) -> String {
        BASE64_STANDARD.encode(self.bytes.expose_secret())
    }

    pub(crate) async fn load(database: &Database, home: &Path, given: Option<&str>) -> StoreResult<Self> {
        let given = given.map(|text| Self::decode(text, KeySource::Environment)).transpose()?;
        let recorded = database.get_meta(RECORD).await?;
        let read = |record: &str| serde_json::from_str::<Record>(record).map_err(|_| KeyError::DamagedRecord);
        let key = match (given, &recorded) {
            (Some(key), _) => key,
            (None, Some(record)) => Self::read(home, read(record)?.source).await?,
            (None, None) => Self::choose(home).await?,
        };
        let record = match recorded {
            Some(record) => read(&record)?,
            None => {
                // Another node may be starting too, and the first one's key stands.
                let ours = serde_json::json!(Record { source: key.source.clone(), fingerprint: key.fingerprint() });
                let first = sql("INSERT INTO meta VALUES ($1, $2) ON CONFLICT DO NOTHING");
                database.write(first.bind(RECORD).bind(ours.to_string())).await?;
                read(&database.get_meta(RECORD).await?.unwrap_or_default())?
            }
        };
        if key.fingerprint() != record.fingerprint {
            return Err(KeyError::Different(key.source, record.source).into());
        }
        Ok(key)
    }

    /// Takes up a key that an earlier `guichet.db` left behind, else makes one.
    async fn choose(home: &Path) -> Result<Self, KeyError> {
        let path = home.join(FILE);
        if path.exists() {
            return Self::read(home, KeySource::File).await;
        }
        let new = BASE64_STANDARD.encode(random::bytes::<32>());
        let account = format!("master key of {}", home.display());
        let offered = new.clone();
        let kept = in_keyring(account.clone(), move |entry| match entry.get_password() {
            Err(keyring::Error::NoEntry) => entry.set_password(&offered).and_then(|()| entry.get_password()),
            found => found,
        });
        if let Ok(kept) = kept.await {
            return Self::decode(&kept, KeySource::Keyring { account });
        }
        let save = || {
            // A temporary file is made with mode 0600.
            let mut file = tempfile::NamedTempFile::new_in(home)?;
            writeln!(file, "{new}")?;
            file.as_file().sync_all()?;
            file.persist_noclobber(&path).map_err(|error| error.error)
        };
        save().map_err(|cause| KeyError::Unsaved(path.clone(), cause))?;
        Self::decode(&new, KeySource::File)
    }

    async fn read(home: &Path, source: KeySource) -> Result<Self, KeyError> {
        let text = match &source {
            KeySource::Environment => Err("it is not set".to_owned()),
            KeySource::Keyring { account } => in_keyring(account.clone(), keyring::Entry::get_password).await,
            KeySource::File => std::fs::read_to_string(home.join(FILE)).map_err(|error| error.to_string()),
        };
        Self::decode(&text.map_err(|cause| KeyError::Missing(source.clone(), cause))?, source)
    }

    fn decode(text: &str, source: KeySource) -> Result<Self, KeyError> {
        match BASE64_STANDARD.decode(text.trim()).ok().and_then(|bytes| bytes.into_boxed_slice().try_into().ok()) {
            Some(bytes) => Ok(Self { bytes: SecretBox::new(bytes), source }),
            None => Err(KeyError::Malformed(source)),
        }
    }

    fn fingerprint(&self) -> String {
        BASE64_STANDARD.encode(&self.derive("guichet master key fingerprint")[..12])
    }
}

async fn in_keyring(
    account: String,
    job: impl FnOnce(&keyring::Entry) -> keyring::Result<String> + Send + 'static,
) -> Result<String, String> {
    let done = tokio::task::spawn_blocking(move || job(&keyring::Entry::new("guichet", &account)?)).await;
    done.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
}
