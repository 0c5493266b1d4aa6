//! Signs in to an upstream with OAuth 2.1, and keeps its tokens fresh.

mod callback;
mod challenge;
mod credentials;
mod fetch;
mod login;
mod metadata;
mod registration;
mod token_manager;
mod token_request;

pub use self::login::OAuthLogin;
pub(crate) use self::{challenge::Challenge, login::PendingLogins, token_manager::TokenManager};
