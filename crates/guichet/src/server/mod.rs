//! `guichet serve` and `guichet powershell`: each opens its ports around a gate, and stops in order.

mod control;
mod greeting;
mod listeners;
pub(crate) mod log;
mod notifications;
pub(crate) mod powershell;
mod serve;
mod shutdown;
mod traces;

pub(crate) use self::serve::serve;
