//! Stores all that Guichet keeps: the databases, the master key, the blobs and the workspaces. [`Store`] opens them.

pub mod approval_requests;
pub mod audit;
pub mod blobs;
mod clock;
mod config;
mod database;
mod disk;
pub mod documents;
mod envelope;
mod error;
mod folder_migration;
mod folder_name;
mod full_text;
mod key_source;
pub mod master_key;
pub mod nodes;
pub mod nss;
mod progress;
pub mod queues;
pub mod quota;
pub mod random;
pub mod records;
pub mod stopped_agents;
mod store;
#[cfg(test)]
mod tests;
pub mod tokens;
pub mod upstreams;
pub mod vault;
pub mod worker_pools;
pub mod workspace;

pub use crate::{
    config::StoreConfig,
    disk::available_disk_bytes,
    error::{StoreError, StoreResult},
    folder_migration::migrate_folder_names,
    folder_name::folder_name,
    store::{DATABASE_FILE, Store, transfer},
};
