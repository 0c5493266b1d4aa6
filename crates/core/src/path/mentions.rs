//! Finds the workspace's files that a command or a script names. It errs towards finding too many.

use std::{collections::HashSet, sync::LazyLock};

use regex::Regex;
use wildmatch::WildMatch;

use crate::path::WorkspacePath;

/// Text with more globs than this counts as naming every file, which bounds the work.
const MAX_GLOBS: usize = 100;

/// Matches a word with a slash in it, as a shell would take it.
static SHELL_PATH: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"[^\s;|&<>()`'"]*/[^\s;|&<>()`']*"#).expect("a valid pattern"));
/// Matches what a shell expands in such a word, besides a star.
static SHELL_EXPANSION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""?(?:\?|\[[^\]/]*\]|\$?\{[^}/]*\}|\$\w+)"?"#).expect("a valid pattern"));

/// Collects whatever looks like a path in one or more texts.
#[derive(Default)]
pub struct Mentions {
    /// Holds every segment of every word, as if each word were a path.
    segments: HashSet<String>,
    /// Holds the last segment of every word, which is what the word points at.
    last_segments: HashSet<String>,
    globs: Vec<Glob>,
}

#[derive(PartialEq)]
struct Glob {
    /// The name of the folder in which the glob looks, if it names one.
    folder: Option<String>,
    file_name: WildMatch,
}

impl Glob {
    fn matches(&self, path: &WorkspacePath) -> bool {
        self.file_name.matches(path.name())
            && self.folder.as_ref().is_none_or(|folder| folders_above(path).any(|name| name == folder))
    }
}

impl Mentions {
    pub fn add(&mut self, text: &str) {
        self.add_words(text);
        for path in SHELL_PATH.find_iter(text).map(|found| found.as_str()) {
            if !path.contains("://") && SHELL_EXPANSION.is_match(path) {
                self.add_words(&SHELL_EXPANSION.replace_all(path, "*"));
            }
        }
    }

    fn add_words(&mut self, text: &str) {
        for word in split_words(text) {
            let segments = Vec::from_iter(split_segments(word));
            let Some((&last, folders)) = segments.split_last() else { continue };
            self.segments.extend(segments.iter().map(|&segment| segment.to_owned()));
            self.last_segments.insert(last.to_owned());
            // A lone star is a product or a part of a comment far more often than it is a glob.
            let is_glob = last.contains('*') && (!folders.is_empty() || last.contains('.'));
            if is_glob && self.globs.len() <= MAX_GLOBS {
                let folder = match folders.last() {
                    Some(&folder) if !folder.contains('*') => Some(folder.to_owned()),
                    _ => None,
                };
                let glob = Glob { folder, file_name: WildMatch::new(last) };
                if !self.globs.contains(&glob) {
                    self.globs.push(glob);
                }
            }
        }
    }

    /// Whether the text has the file's name, or a glob that matches it.
    pub fn names(&self, path: &WorkspacePath) -> bool {
        self.has_name(path.name()) || self.globs.len() > MAX_GLOBS || self.globs.iter().any(|glob| glob.matches(path))
    }

    /// Whether the text names the file, a folder that holds it, or the Python module that it is.
    pub fn may_use(&self, path: &WorkspacePath) -> bool {
        let module = path.name().strip_suffix(".py");
        self.names(path) || folders_above(path).chain(module).any(|name| self.points_at(name))
    }

    fn has_name(&self, name: &str) -> bool {
        split_words(name).flat_map(split_segments).all(|segment| self.segments.contains(segment))
    }

    fn points_at(&self, name: &str) -> bool {
        split_words(name).flat_map(split_segments).all(|segment| self.last_segments.contains(segment))
    }
}

fn split_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && !"_-./\\*".contains(c))
}

fn split_segments(word: &str) -> impl Iterator<Item = &str> {
    word.split(['/', '\\']).map(|segment| segment.trim_end_matches('.')).filter(|segment| !segment.is_empty())
}

/// Gives the names of the folders above a file, its area included.
fn folders_above(path: &WorkspacePath) -> impl Iterator<Item = &str> {
    path.within().rsplit('/').skip(1).chain([path.area.name()])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn mentions(text: &str) -> Mentions {
        let mut mentions = Mentions::default();
        mentions.add(text);
        mentions
    }

    #[test]
    fn a_file_is_found_by_its_name_a_glob_its_folder_or_its_module() {
        let cases = [
            ("bash work/jobs/run.py", [true, true]),
            (r"& .\work\jobs\run.py", [true, true]),
            ("cat work/jobs/*", [true, true]),
            ("wc *.py", [true, true]),
            ("cat outputs/*.py; python *.py", [true, true]),
            ("python work/jobs/r?n.p[xy]", [true, true]),
            ("python work/jobs/{run,walk}.py", [true, true]),
            (r#"python work/jobs/"$name".py"#, [true, true]),
            ("curl https://shop.example/jobs/?page=${n}", [false, true]),
            ("cd work && make", [false, true]),
            ("tar c work/jobs/", [false, true]),
            ("import run", [false, true]),
            ("bash work/jobs/other.py", [false, false]),
            ("cat outputs/*", [false, false]),
            ("/** The area. */ a * b", [false, false]),
        ];
        let path = "work/jobs/run.py".parse().unwrap();
        for (text, expected) in cases {
            let found = mentions(text);
            assert_eq!([found.names(&path), found.may_use(&path)], expected, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_path_is_found_however_it_is_quoted(
            name in r"[a-zé0-9][a-zé0-9 ._()&'*-]{0,12}[a-z)]",
            before in r#".{0,8}[ "'`(=<]"#,
            after in r#"[ "'`);|].{0,8}"#,
        ) {
            let path: WorkspacePath = format!("work/{name}").parse().unwrap();
            let quoted = format!("{before}{path}{after}");
            prop_assert!(mentions(&quoted).names(&path));
            prop_assert!(mentions(&quoted.replace(' ', "\\ ")).names(&path));
        }
    }
}
