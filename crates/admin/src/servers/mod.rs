//! Administers the servers behind the gate: what `guichet.toml` says of them, and contact with those that are upstream.

mod declarations;
mod found_secrets;
pub mod import;
pub mod library;
pub mod local;
mod status;
mod upstreams;
mod used_secrets;

pub use guichet_config::built_in::built_in_servers;
pub use guichet_upstream::{Changes, Discovery, DiscoveryReport, OAuthLogin};

pub use self::{
    declarations::{AuthMode, NewServer, SignIn, add, change, remove, set_auth, set_ceiling},
    found_secrets::StoredSecrets,
    status::{DiscoveryChanges, ServerStatus, discovery_history},
    upstreams::{OAUTH_CALLBACK_PATH, UpstreamAdmin, finish_login},
    used_secrets::{delete_unused_secrets, secrets_of},
};
