//! A grant, as `guichet.toml` spells it. `policy::grant` applies it.

use serde::{Deserialize, Serialize};

use crate::names::ProfileName;

/// What one agent may have of one server.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grant {
    /// Absent: all that the project allows. With a list, tools found later stay blocked.
    pub tools: Option<Vec<String>>,
    pub media: Option<MediaPolicy>,
    /// For `browser`. Absent: all for `local`, and none for any other agent.
    pub profiles: Option<Vec<ProfileName>>,
}

/// What a model receives of an image or a sound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MediaPolicy {
    Off,
    Reference,
    Inline,
}
