//! The capabilities that an MCP client may declare, and that an upstream may therefore ask of it.

use serde::{Deserialize, Serialize};

/// A capability of an MCP client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ability {
    Elicitation,
    Sampling,
    Roots,
}

impl Ability {
    pub const ALL: [Self; 3] = [Self::Elicitation, Self::Sampling, Self::Roots];

    /// Gives the key that the capability has in MCP.
    pub fn name(self) -> &'static str {
        match self {
            Self::Elicitation => "elicitation",
            Self::Sampling => "sampling",
            Self::Roots => "roots",
        }
    }
}
