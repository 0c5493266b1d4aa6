//! Tells how far a failed request got, since only one that was never sent is safe to repeat.

use std::{error::Error, time::Duration};

use guichet_core::{network::domain::Destination, policy::network::Blocked};
use hyper_util::client::legacy;

use crate::dialer::DialError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SendError {
    #[error(transparent)]
    Blocked(#[from] Blocked),
    #[error(transparent)]
    NotSent(#[from] NotSent),
    /// The request may have arrived.
    #[error("{0}")]
    Broken(String),
}

/// Says why none of a request was written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotSent {
    #[error("The address cannot be sent: {0}.")]
    InvalidAddress(String),
    #[error(transparent)]
    Dial(DialError),
    #[error("No secure connection to {destination} could be made: {cause}.")]
    Tls { destination: Destination, cause: String },
    #[error("{destination} did not take the connection in {} s.", timeout.as_secs())]
    TimedOut { destination: Destination, timeout: Duration },
    #[error("The connection was closed at once.")]
    Closed,
}

impl From<DialError> for SendError {
    fn from(error: DialError) -> Self {
        match error {
            DialError::Blocked(blocked) => Self::Blocked(blocked),
            other => NotSent::Dial(other).into(),
        }
    }
}

impl From<legacy::Error> for SendError {
    fn from(error: legacy::Error) -> Self {
        let cause = error.source().unwrap_or(&error);
        if let Some(from_connector) = cause.downcast_ref::<Self>() {
            return from_connector.clone();
        }
        // hyper calls a request cancelled only if it has not begun to write it.
        let is_cancelled = cause.downcast_ref().is_some_and(hyper::Error::is_canceled);
        let had_connection = error.connect_info().is_some();
        if is_cancelled || !had_connection { NotSent::Closed.into() } else { Self::Broken(cause.to_string()) }
    }
}
