//! Parses the paths in a conversation's workspace. A parsed path cannot name anything outside the workspace.

pub mod mentions;
pub mod portable_name;

use std::{fmt, str::FromStr};

use crate::{
    error::ToolError,
    text::{cut, visible},
};

const MAX_NAME_BYTES: usize = 255;
pub const MAX_PATH_LENGTH: usize = 1024;
pub const MAX_PATH_DEPTH: usize = 32;
/// A suggested name is cut to this, which leaves room for the number that tells it from a file of the same name.
const MAX_SUGGESTED_NAME_BYTES: usize = 200;
/// An error repeats only this much of a bad path.
const MAX_QUOTED_CHARS: usize = 200;

/// One of the three folders at the top of a workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Area {
    /// Holds the files that the agent was given. The agent cannot write there.
    Uploads,
    Work,
    Outputs,
}

impl Area {
    pub const ALL: [Self; 3] = [Self::Uploads, Self::Work, Self::Outputs];

    pub fn name(self) -> &'static str {
        match self {
            Self::Uploads => "uploads",
            Self::Work => "work",
            Self::Outputs => "outputs",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WorkspacePath {
    pub area: Area,
    /// Holds plain names joined by `/`. It is empty for the area itself.
    within: String,
}

impl WorkspacePath {
    pub fn of(area: Area) -> Self {
        Self { area, within: String::new() }
    }

    /// Makes a safe path in `outputs/` from a name that a web page may have chosen.
    pub fn output(suggested: &str) -> Self {
        let make_safe = |c: char| if c.is_alphanumeric() || " ._-()+,@".contains(c) { c } else { '_' };
        let name: String = suggested.chars().map(make_safe).collect();
        let name = name.trim_matches([' ', '.']).trim_start_matches('-');
        // The end of a long name is kept, since that has the extension.
        let start = name.ceil_char_boundary(name.len().saturating_sub(MAX_SUGGESTED_NAME_BYTES));
        let name = name[start..].trim_start_matches(['.', ' ']);
        let name = if name.is_empty() { "download" } else { name };
        Self { area: Area::Outputs, within: name.to_owned() }
    }

    /// Parses a path that the agent means to write at.
    pub fn writable(given: &str) -> Result<Self, ToolError> {
        let path: Self = given.parse()?;
        match path.area {
            Area::Uploads => Err(ToolError::failed("uploads/ is read-only. Write in work/ or outputs/.")),
            Area::Work | Area::Outputs => Ok(path),
        }
    }

    /// Gives the path below its area.
    pub fn within(&self) -> &str {
        &self.within
    }

    pub fn name(&self) -> &str {
        self.within.rsplit('/').next().unwrap_or_default()
    }

    #[must_use]
    pub fn parent(&self) -> Self {
        let parent = self.within.rsplit_once('/').map_or("", |(parent, _)| parent);
        Self { area: self.area, within: parent.to_owned() }
    }

    pub fn join(&self, name: &str) -> Option<Self> {
        format!("{self}/{name}").parse().ok()
    }

    /// Puts a number before the extension, so that `report.csv` becomes `report (2).csv`.
    #[must_use]
    pub fn numbered(&self, number: usize) -> Self {
        let extension_bytes = match self.name().rfind('.') {
            None | Some(0) => 0,
            Some(dot) => self.name().len() - dot,
        };
        let (stem, extension) = self.within.split_at(self.within.len() - extension_bytes);
        Self { area: self.area, within: format!("{stem} ({number}){extension}") }
    }
}

impl FromStr for WorkspacePath {
    type Err = ToolError;

    fn from_str(given: &str) -> Result<Self, ToolError> {
        let invalid = |remedy: &str| {
            let quoted = visible(cut(given, MAX_QUOTED_CHARS));
            ToolError::invalid(format!("\"{quoted}\" is not a path in the workspace. {remedy}"))
        };
        let names: Vec<_> = given.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
        let area = match Area::ALL.into_iter().find(|area| names.first() == Some(&area.name())) {
            Some(area) if !given.starts_with('/') => area,
            _ => return Err(invalid("A path starts with uploads/, work/ or outputs/, as in work/notes.txt.")),
        };
        if names.contains(&"..") || given.contains(|c: char| c == '\\' || c.is_control()) {
            return Err(invalid("It may hold no \"..\", backslash or control character."));
        }
        let has_long_name = names.iter().any(|name| name.len() > MAX_NAME_BYTES);
        if given.len() > MAX_PATH_LENGTH || names.len() > MAX_PATH_DEPTH || has_long_name {
            return Err(invalid(&format!(
                "The limits are {MAX_PATH_LENGTH} bytes, {MAX_NAME_BYTES} for a name, and {MAX_PATH_DEPTH} names."
            )));
        }
        Ok(Self { area, within: names[1..].join("/") })
    }
}

impl fmt::Display for WorkspacePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.area.name(), self.within)
    }
}

#[cfg(test)]
mod tests {
    use std::path::{Component, Path};

    use proptest::prelude::*;

    use super::*;

    fn stays_inside(path: &WorkspacePath) -> bool {
        Path::new(path.within()).components().all(|part| matches!(part, Component::Normal(_)))
    }

    #[test]
    fn a_path_is_tidied_or_refused() {
        assert_eq!("./work//a/./b.txt".parse::<WorkspacePath>().unwrap().to_string(), "work/a/b.txt");
        for given in ["", "a.txt", "/work/a", "work/../uploads/a", "../work", "work\\a", "work/a\0", "Work/a"] {
            assert!(given.parse::<WorkspacePath>().is_err(), "{given}");
        }
    }

    #[test]
    fn a_suggested_name_cannot_climb_or_hide() {
        assert_eq!(WorkspacePath::output("../../.bashrc").to_string(), "outputs/_.._.bashrc");
    }

    #[test]
    fn a_number_goes_before_the_last_extension() {
        assert_eq!(WorkspacePath::output("Été 2026.tar.gz").numbered(2).to_string(), "outputs/Été 2026.tar (2).gz");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_is_read_stays_inside_and_reads_the_same_again(given in r"(work|uploads|\.|\.\.|/|\\|é|a){1,9}") {
            if let Ok(path) = given.parse::<WorkspacePath>() {
                prop_assert!(stays_inside(&path));
                prop_assert_eq!(path.to_string().parse(), Ok(path));
            }
        }

        #[test]
        fn any_suggested_name_makes_one_valid_file_name(suggested in r"(?s)(\.|/|.){0,300}") {
            let path = WorkspacePath::output(&suggested).numbered(10_000);
            prop_assert!(stays_inside(&path) && path.name() == path.within());
            prop_assert_eq!(path.to_string().parse(), Ok(path));
        }
    }
}
