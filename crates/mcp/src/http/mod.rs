pub(crate) mod files;
pub(crate) mod guard;
pub(crate) mod server;
pub(crate) mod sessions;
