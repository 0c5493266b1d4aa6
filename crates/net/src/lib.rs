//! The only way out: every outbound connection is made here, to an address that was checked. The listeners'
//! handling of connections is here too.

mod browser_network;
pub mod connection_limits;
mod dialer;
mod egress;
pub mod http;
pub mod listener;
mod proxy;
mod roots;
mod route;

pub use browser_network::BrowserNetwork;
pub use dialer::{DialError, Dialer, Link, OwnPort};
pub use egress::{Egress, Failure};
pub use proxy::{DeadEnd, Proxy};
pub use roots::TRUSTED_ROOTS;
