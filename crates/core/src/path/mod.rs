//! Paths in a conversation's workspace. One that has been read cannot name anything outside it.

pub mod mentions;

use std::{fmt, str::FromStr};

use crate::{
    error::ToolError,
    text::{cut, visible},
};

const MAX_NAME_LENGTH: usize = 255;
pub const MAX_PATH_LENGTH: usize = 1024;
pub const MAX_PATH_DEPTH: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Area {
    /// What the agent was given. It cannot write there.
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
    /// Plain names joined by `/`. Empty for the area itself.
    within: String,
}

impl WorkspacePath {
    pub fn of(area: Area) -> Self {
        Self { area, within: String::new() }
    }

    /// A file in `outputs/`, under a name that a web page may have chosen.
    pub fn output(suggested: &str) -> Self {
        let safe = |c: char| if c.is_alphanumeric() || " ._-()+,@".contains(c) { c } else { '_' };
        let name: String = suggested.chars().map(safe).collect();
        let name = name.trim_matches([' ', '.']).trim_start_matches('-');
        let start = name.ceil_char_boundary(name.len().saturating_sub(200));
        let name = name[start..].trim_start_matches(['.', ' ']);
        Self { area: Area::Outputs, within: if name.is_empty() { "download" } else { name }.to_owned() }
    }

    /// Reads a path that the agent means to write at.
    pub fn writable(given: &str) -> Result<Self, ToolError> {
        let path: Self = given.parse()?;
        match path.area {
            Area::Uploads => Err(ToolError::failed("uploads/ is read-only. Write in work/ or outputs/.")),
            Area::Work | Area::Outputs => Ok(path),
        }
    }

    pub fn within(&self) -> &str {
        &self.within
    }

    pub fn name(&self) -> &str {
        self.within.rsplit('/').next().unwrap_or_default()
    }

    #[must_use]
    pub fn parent(&self) -> Self {
        Self { area: self.area, within: self.within.rsplit_once('/').map_or("", |(parent, _)| parent).to_owned() }
    }

    pub fn join(&self, name: &str) -> Option<Self> {
        format!("{self}/{name}").parse().ok()
    }

    /// `report (2).csv` for `report.csv`.
    #[must_use]
    pub fn numbered(&self, number: usize) -> Self {
        let extension = self.name().rfind('.').filter(|dot| *dot > 0).map_or(0, |dot| self.name().len() - dot);
        let (stem, extension) = self.within.split_at(self.within.len() - extension);
        Self { area: self.area, within: format!("{stem} ({number}){extension}") }
    }
}

impl FromStr for WorkspacePath {
    type Err = ToolError;

    fn from_str(given: &str) -> Result<Self, ToolError> {
        let bad = |why: &str| {
            ToolError::invalid(format!("\"{}\" is not a path in the workspace. {why}", visible(cut(given, 200))))
        };
        let names: Vec<_> = given.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
        let area = Area::ALL.into_iter().find(|area| !given.starts_with('/') && names.first() == Some(&area.name()));
        let area = area.ok_or_else(|| bad("A path starts with uploads/, work/ or outputs/, as in work/notes.txt."))?;
        if names.contains(&"..") || given.contains(|c: char| c == '\\' || c.is_control()) {
            return Err(bad("It may hold no \"..\", backslash or control character."));
        }
        if given.len() > MAX_PATH_LENGTH
            || names.len() > MAX_PATH_DEPTH
            || names.iter().any(|name| name.len() > MAX_NAME_LENGTH)
        {
            return Err(bad(&format!(
                "The limits are {MAX_PATH_LENGTH} bytes, {MAX_NAME_LENGTH} for a name, and {MAX_PATH_DEPTH} names."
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
        assert_eq!(WorkspacePath::output("../../.bashrc").to_string(), "outputs/_.._.bashrc");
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
