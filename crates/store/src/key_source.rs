//! Names the places where the master key can be kept, and what can go wrong with it there.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::StoreConfig;

const VARIABLE: &str = StoreConfig::MASTER_KEY_VARIABLE;
/// The key is kept in this file of the home if there is no keyring.
pub const KEY_FILE: &str = "master.key";
/// On Windows the key is kept in this file of the home, which only the user can decrypt.
pub(crate) const DPAPI_KEY_FILE: &str = "master.key.dpapi";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KeySource {
    Environment,
    Keyring { account: String },
    File,
    Dpapi,
}

impl fmt::Display for KeySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Environment => f.write_str(VARIABLE),
            Self::Keyring { .. } => f.write_str("the desktop's keyring"),
            Self::File => write!(f, "the file {KEY_FILE} in Guichet's home"),
            Self::Dpapi => write!(f, "the file {DPAPI_KEY_FILE} in Guichet's home"),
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
