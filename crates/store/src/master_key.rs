//! The key from which every other key is derived, and the one-time choice of where it is kept.

use std::{
    fmt,
    io::Write,
    path::{Path, PathBuf},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::{ExposeSecret, SecretBox};
use serde::{Deserialize, Serialize};

use crate::{
    Backing, StoreResult,
    database::{Database, sql},
    random,
};

const VARIABLE: &str = Backing::KEY;
const RECORD: &str = "master_key";
pub const FILE: &str = "master.key";

pub struct MasterKey {
    bytes: SecretBox<[u8; 32]>,
    pub source: KeySource,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KeySource {
    Environment,
    Keyring { account: String },
    File,
}

impl fmt::Display for KeySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Environment => f.write_str(VARIABLE),
            Self::Keyring { .. } => f.write_str("the desktop's keyring"),
            Self::File => write!(f, "the file {FILE} in Guichet's home"),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("The master key in {0} is not 32 bytes in base64. `openssl rand -base64 32` makes one.")]
    Malformed(KeySource),
    #[error(
        "The master key is kept in {0}, and cannot be read there: {1}. Put it back, or give it in {VARIABLE}. \
         A new key would not verify the audit log, so none is made; to start afresh, use another GUICHET_HOME."
    )]
    Missing(KeySource, String),
    #[error(
        "The master key in {0} is not the one that this store was set up with, which was in {1}. Every node and \
         command needs that first key. For another, use a new GUICHET_HOME or a new database."
    )]
    Different(KeySource, KeySource),
    #[error("The master key cannot be saved in {}: {}", .0.display(), .1)]
    Unsaved(PathBuf, std::io::Error),
    #[error("The record of where the master key is kept is damaged, in the database. Restore a backup.")]
    DamagedRecord,
    #[error(
        "Nodes that share a database need one key, in {VARIABLE}. `guichet key` prints that of a home which is to \
         be moved there, and `openssl rand -base64 32` makes a new one."
    )]
    NotShared,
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
        let recorded = database.meta(RECORD).await?;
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
                read(&database.meta(RECORD).await?.unwrap_or_default())?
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
