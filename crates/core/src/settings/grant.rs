//! Defines a grant, as `guichet.toml` spells it. `policy::grant` applies it.

use serde::{Deserialize, Serialize};

use crate::names::ProfileName;

/// Says what one agent may use of one server.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grant {
    /// Without a list, the agent gets all that the ceiling allows. With one, tools discovered later stay blocked.
    pub tools: Option<Vec<String>>,
    pub media: Option<MediaPolicy>,
    /// Only `browser` takes this key. Without it, `local` may use every profile and any other agent none.
    pub profiles: Option<Vec<ProfileName>>,
}

impl Grant {
    /// A grant with an empty list only keeps its other settings for later.
    pub fn has_tools(&self) -> bool {
        self.tools.as_ref().is_none_or(|tools| !tools.is_empty())
    }
}

/// Says what a model receives of an image or a sound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MediaPolicy {
    Off,
    /// The media is stored for the operator, and the model gets only its id.
    Reference,
    Inline,
}
