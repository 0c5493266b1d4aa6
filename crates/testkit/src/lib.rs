//! What the tests talk to. Everything listens on loopback.

mod authority;
pub mod conformance;
mod django;
mod gitea;
mod play;
mod proxy;
mod services;
mod shop;
mod site;
mod upstream;
mod websocket;

pub use authority::Authority;
pub use django::Django;
pub use gitea::Gitea;
pub use proxy::{Conditions, Proxy};
pub use services::{PgBouncer, Postgres, S3, free_port};
pub use shop::{PASSWORD, shop};
pub use site::{Hit, Site};
pub use upstream::{Era, Upstream};
pub use websocket::websocket_echo;

/// Waits for something that gives no sign when it happens, and fails the test if it does not happen.
pub async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(40);
    loop {
        if let Some(found) = look().await {
            return found;
        }
        assert!(std::time::Instant::now() < deadline, "waited in vain for {what}");
        tokio::time::sleep(std::time::Duration::from_millis(15)).await;
    }
}
