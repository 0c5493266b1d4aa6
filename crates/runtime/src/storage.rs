//! Opens a home's store, as the environment variables say.

use std::{fs::File, sync::Arc};

use anyhow::{Context, ensure};
use guichet_browser::{ProfileKey, seal_profiles};
use guichet_config::{Home, non_empty_variable};
use guichet_store::{Store, StoreConfig};

use crate::recovery::end_interrupted_calls;

/// This file is in a home whose data is in PostgreSQL.
const POSTGRES_MARKER: &str = "uses-postgresql";

pub fn backing_from_environment() -> StoreConfig {
    let read = |name| non_empty_variable(name).map(|value| value.to_string_lossy().trim().to_owned());
    StoreConfig {
        master_key: read(StoreConfig::MASTER_KEY_VARIABLE),
        database_url: read(StoreConfig::DATABASE_URL_VARIABLE),
        blob_url: read(StoreConfig::BLOB_URL_VARIABLE),
    }
}

pub async fn open_store(home: &Home) -> anyhow::Result<Arc<Store>> {
    let backing = backing_from_environment();
    if backing.database_url.is_none() {
        let marker = home.path.join(POSTGRES_MARKER);
        ensure!(
            !marker.exists(),
            "This home's data is in PostgreSQL, and {} is not set. Give this command the server's variables. To go \
             back to SQLite, delete {}.",
            StoreConfig::DATABASE_URL_VARIABLE,
            marker.display()
        );
        ensure!(
            !(Store::needs_migration(&home.path) && home.is_being_served()?),
            "An earlier Guichet is running on this home, and its data cannot be migrated under it. Run `guichet stop`."
        );
    }
    let store = Store::open(&home.path, &backing).await?;
    // The operator's commands must work on a full disk too, so a failure here stops nothing.
    if let Err(error) = seal_profiles(&home.path, &ProfileKey::new(&store.key)) {
        tracing::error!("{error}");
    }
    Ok(Arc::new(store))
}

/// Opens the store for a server, which joins the other nodes as `node_name`. This may take long, if the database is
/// slow or another process is migrating it.
pub async fn open_store_as_node(home: &Home, node_name: String) -> anyhow::Result<Arc<Store>> {
    let store = open_store(home).await?;
    bind_home_to_store(home, &store).await?;
    store.nodes.join(node_name).await.context("This node cannot join the others")?;
    store.spawn_disk_reserve_task();
    store.spawn_cleanup_task();
    end_interrupted_calls(home, &store).await?;
    Ok(store)
}

/// Has later commands refused if they lack the variables of `store`, so that none acts on another store by mistake.
pub async fn bind_home_to_store(home: &Home, store: &Store) -> anyhow::Result<()> {
    store.adopt_blobs().await?;
    if store.nodes.is_cluster() {
        let marker = home.path.join(POSTGRES_MARKER);
        File::create(&marker).with_context(|| format!("{} cannot be written", marker.display()))?;
    }
    Ok(())
}
