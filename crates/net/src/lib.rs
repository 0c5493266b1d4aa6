//! Makes every outbound connection, to an address that was checked, and takes every inbound one.

mod browser_network;
pub mod connection_limits;
mod dialer;
mod egress;
mod forward;
pub mod http;
pub mod listener;
mod outbound_proxy;
mod program_proxy;
mod proxy;
mod roots;
mod route;

pub use browser_network::BrowserNetwork;
pub use dialer::{DialError, Dialer, PortReservation};
pub use egress::{DialFailure, Egress};
pub use program_proxy::{ProgramProxy, policy_for_hosts};
pub use proxy::{Proxy, RefusingProxy};
pub use roots::{TRUSTED_ROOTS, TRUSTED_ROOTS_AS_PEM};
