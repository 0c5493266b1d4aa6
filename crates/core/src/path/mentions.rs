//! Finds the workspace's files that a command or a script names. It errs towards finding too many.

use std::{collections::HashSet, sync::LazyLock};

use regex::Regex;
use wildmatch::WildMatch;

use crate::path::WorkspacePath;

/// Text with more globs than this counts as naming every file, which bounds the work.
const MAX_GLOBS: usize = 100;

/// A word with a slash in it, as a shell would take it.
static PATH: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"[^\s;|&<>()`'"]*/[^\s;|&<>()`']*"#).expect("a valid pattern"));
/// What a shell expands in such a word, besides a star.
static EXPANSION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""?(?:\?|\[[^\]/]*\]|\$?\{[^}/]*\}|\$\w+)"?"#).expect("a valid pattern"));

#[derive(Default)]
pub struct Mentions {
    /// Every step of every path-like word.
    steps: HashSet<String>,
    /// The last step of each, which is what a word points at.
    last_steps: HashSet<String>,
    globs: Vec<Glob>,
}

struct Glob {
    /// The name of the folder in which it looks, if it gives one.
    folder: Option<String>,
    name: WildMatch,
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && !"_-./\\*".contains(c))
}

fn steps(word: &str) -> impl Iterator<Item = &str> {
    word.split(['/', '\\']).map(|step| step.trim_end_matches('.')).filter(|step| !step.is_empty())
}

impl Mentions {
    pub fn add(&mut self, text: &str) {
        self.add_words(text);
        for path in PATH.find_iter(text).map(|found| found.as_str()).filter(|path| !path.contains("://")) {
            if EXPANSION.is_match(path) {
                self.add_words(&EXPANSION.replace_all(path, "*"));
            }
        }
    }

    fn add_words(&mut self, text: &str) {
        for word in words(text) {
            let steps = Vec::from_iter(steps(word));
            let Some((last, folders)) = steps.split_last() else { continue };
            self.steps.extend(steps.iter().map(|step| (*step).to_owned()));
            let is_new = self.last_steps.insert((*last).to_owned());
            // A lone star is a product or a part of a comment far more often than it is a glob.
            let is_glob = last.contains('*') && (last.contains('.') && is_new || !folders.is_empty());
            if is_glob && self.globs.len() <= MAX_GLOBS {
                let folder = folders.last().filter(|folder| !folder.contains('*')).map(|folder| (*folder).to_owned());
                self.globs.push(Glob { folder, name: WildMatch::new(last) });
            }
        }
    }

    /// Whether the text has the file's name, or a glob that matches it.
    pub fn names(&self, path: &WorkspacePath) -> bool {
        let matches = |glob: &Glob| {
            glob.name.matches(path.name())
                && glob.folder.as_ref().is_none_or(|folder| folders(path).any(|name| name == folder))
        };
        self.has_name(path.name()) || self.globs.len() > MAX_GLOBS || self.globs.iter().any(matches)
    }

    /// Whether the text names the file, a folder that holds it, or the module that it is.
    pub fn may_use(&self, path: &WorkspacePath) -> bool {
        let module = path.name().strip_suffix(".py");
        self.names(path) || folders(path).chain(module).any(|name| self.points_at(name))
    }

    fn has_name(&self, name: &str) -> bool {
        words(name).flat_map(steps).all(|step| self.steps.contains(step))
    }

    fn points_at(&self, name: &str) -> bool {
        words(name).flat_map(steps).all(|step| self.last_steps.contains(step))
    }
}

/// The names of the folders above a file, its area included.
fn folders(path: &WorkspacePath) -> impl Iterator<Item = &str> {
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
