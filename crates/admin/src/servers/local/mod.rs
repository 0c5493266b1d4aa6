//! Administers the home's local servers. Whatever names a command or gives a right takes a [`MachineOwner`].

mod new_server;
mod owner;
mod records;
mod rights;

pub(super) use self::records::{find_declaration, remove_if_unused};
pub use self::{
    new_server::NewLocalServer,
    owner::{MachineOwner, Update},
    records::{LocalStatus, allow_refused_host, dismiss_refused_host, read_log},
    rights::RightsChange,
};
