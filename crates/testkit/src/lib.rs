//! The sites, servers and services that the tests talk to. Everything listens on loopback.

mod authority;
pub mod conformance;
mod daemon;
mod django;
mod gitea;
mod needs;
mod postgres;
mod proxy;
mod s3;
mod shop;
mod site;
mod site_routes;
mod tinyproxy;
mod tls;
mod upstream;
mod wait;
mod websocket;

pub use authority::Authority;
pub use daemon::free_port;
pub use django::Django;
pub use gitea::Gitea;
pub use needs::require;
pub use postgres::{PgBouncer, Postgres};
pub use proxy::{Conditions, Proxy};
pub use s3::S3;
pub use shop::shop;
pub use site::{Hit, Site};
pub use site_routes::PASSWORD;
pub use tinyproxy::Tinyproxy;
pub use upstream::{Era, Upstream};
pub use wait::{eventually, wait_until};
pub use websocket::websocket_echo;
