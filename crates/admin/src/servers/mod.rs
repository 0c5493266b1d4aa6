//! Administers the servers behind the gate: what `guichet.toml` says of them, and contact with those that are upstream.

mod client_files;
mod declarations;
pub mod import;
pub mod library;
mod status;
mod upstreams;

pub use guichet_config::built_in::built_in_servers;
pub use guichet_upstream::{Changes, Discovery, DiscoveryReport, OAuthLogin};

pub use self::{
    declarations::{AuthMode, NewServer, add, remove, set_auth, set_ceiling},
    status::{DiscoveryChanges, ServerStatus, discovery_history},
    upstreams::{OAUTH_CALLBACK_PATH, UpstreamAdmin, finish_login},
};
