//! Ties each command's parameters to its name and to the type of its reply.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::{RawValue, to_raw_value};

/// The parameters of one command.
pub(crate) trait Command: Serialize {
    const METHOD: &'static str;
    type Reply: DeserializeOwned;
}

/// A reply of which we use nothing.
#[derive(Debug, PartialEq, Deserialize)]
pub(crate) struct NoReply {}

/// Implements [`Command`] for each `"Domain.method": Parameters => Reply;`. The reply is left out if it is not used.
macro_rules! commands {
    ($($method:literal: $command:ty $(=> $reply:ty)?;)+) => {
        $(impl super::Command for $command {
            const METHOD: &'static str = $method;
            type Reply = commands!(@reply $($reply)?);
        })+
    };
    (@reply) => { super::command::NoReply };
    (@reply $reply:ty) => { $reply };
}
pub(super) use commands;

/// A command that has been written out, so that commands of several types can be kept in one list.
#[derive(Clone)]
pub(crate) struct AnyCommand {
    pub(crate) method: &'static str,
    pub(super) params: Box<RawValue>,
}

impl<C: Command> From<C> for AnyCommand {
    fn from(command: C) -> Self {
        Self { method: C::METHOD, params: to_raw_value(&command).expect("every command can be written as JSON") }
    }
}

impl AnyCommand {
    /// Returns the parameters, if this is a command of that type.
    pub(crate) fn downcast<C: Command + DeserializeOwned>(&self) -> Option<C> {
        if self.method == C::METHOD { serde_json::from_str(self.params.get()).ok() } else { None }
    }
}
