//! The tool `search_files`.

use guichet_core::{
    error::{ToolError, ToolResult},
    spec::ToolPolicy,
    text::cut,
    tool::{builtin::Builtin, call::Call, output::Reply},
};
use guichet_store::workspace::{Workspace, Workspaces};
use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{READS, parse_folder};
use crate::{
    flow_sources::{note_every_file, note_file},
    text_file,
};

const MAX_MATCHES: usize = 200;
/// A long line is shown from this far before its match.
const MAX_BYTES_BEFORE_MATCH: usize = 100;
const MAX_EXCERPT_CHARS: usize = 300;

/// Finds the lines that hold some text, in any letter case, in the workspace's text files.
#[derive(Deserialize, JsonSchema)]
pub(super) struct SearchFiles {
    /// Plain text, unless regex is set.
    #[schemars(length(min = 1, max = 1000))]
    query: String,
    /// A folder or a file. Default: everything.
    path: Option<String>,
    /// Whether query is a regular expression.
    regex: Option<bool>,
}

#[derive(Default, Serialize, JsonSchema)]
pub(super) struct Matches {
    matches: Vec<Match>,
    /// Whether there are more than are listed.
    more: bool,
    /// The files that are not text, or are too large.
    skipped: Vec<String>,
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
struct Match {
    path: String,
    line: usize,
    text: String,
}

impl Reply for Matches {
    fn text(&self) -> String {
        let lines = self.matches.iter().map(|Match { path, line, text }| format!("{path}:{line}: {text}"));
        let skipped =
            self.skipped.iter().map(|path| format!("\n{path} was not searched: it is not text, or is too large."));
        Self::lines_or(lines, "No match.") + &skipped.collect::<String>()
    }

    fn advice(&self) -> Option<String> {
        if self.more { Some(format!("These are the first {MAX_MATCHES}. Narrow the query or the path.")) } else { None }
    }
}

impl Matches {
    /// Adds the lines of one file that match, and sets `more` when it finds one too many.
    fn search_text(&mut self, path: &str, text: &str, pattern: &Regex) {
        for (number, line) in (1..).zip(text.lines()) {
            let Some(hit) = pattern.find(line) else { continue };
            if self.matches.len() == MAX_MATCHES {
                self.more = true;
                return;
            }
            let start = line.floor_char_boundary(hit.start().saturating_sub(MAX_BYTES_BEFORE_MATCH));
            let excerpt = cut(&line[start..], MAX_EXCERPT_CHARS);
            self.matches.push(Match { path: path.to_owned(), line: number, text: excerpt.to_owned() });
        }
    }
}

impl SearchFiles {
    fn compile_query(&self) -> ToolResult<Regex> {
        let pattern = if self.regex == Some(true) { self.query.clone() } else { regex::escape(&self.query) };
        let compiled = RegexBuilder::new(&pattern).case_insensitive(true).build();
        compiled.map_err(|error| ToolError::invalid(format!("query is not a regular expression. {error}")))
    }
}

impl Builtin<Workspaces> for SearchFiles {
    const NAME: &str = "search_files";
    const POLICY: ToolPolicy = READS;
    type Reply = Matches;

    async fn run(self, workspaces: &Workspaces, call: &Call) -> ToolResult<Matches> {
        let pattern = self.compile_query()?;
        let start = parse_folder(self.path.as_deref())?;
        match &start {
            Some(start) => note_file(call, start),
            None => note_every_file(workspaces, call).await?,
        }
        let secrets = call.secrets.clone();
        let search = move |workspace: &Workspace| {
            let mut matches = Matches::default();
            for file in workspace.list(start.as_ref())?.into_iter().filter(|entry| entry.bytes.is_some()) {
                let path = file.path.to_string();
                match text_file::read(workspace, &file.path) {
                    Ok(decoded) => matches.search_text(&path, &secrets.redactions.apply(&decoded.text), &pattern),
                    Err(_) => matches.skipped.push(path),
                }
                if matches.more {
                    break;
                }
            }
            Ok(matches)
        };
        workspaces.of(&call.conversation).with(search).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn search(query: &str, text: &str) -> Matches {
        let tool = SearchFiles { query: query.to_owned(), path: None, regex: None };
        let mut matches = Matches::default();
        matches.search_text("work/a", text, &tool.compile_query().unwrap());
        matches
    }

    #[test]
    fn a_query_is_plain_text_in_any_case() {
        assert_eq!(search("a.c", "abc\nA.C").text(), "work/a:2: A.C");
    }

    #[test]
    fn a_long_line_is_shown_around_its_match() {
        let line = format!("{}needle{}", "a".repeat(500), "b".repeat(500));
        let text = format!("{}needle{}", "a".repeat(100), "b".repeat(194));
        assert_eq!(search("needle", &line).matches, [Match { path: "work/a".to_owned(), line: 1, text }]);
    }

    #[test]
    fn there_are_more_only_when_a_match_is_left_out() {
        assert!(!search("x", &"x\n".repeat(MAX_MATCHES)).more);
        assert!(search("x", &"x\n".repeat(MAX_MATCHES + 1)).more);
    }
}
