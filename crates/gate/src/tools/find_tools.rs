//! `find_tools`, through which a client that lists few tools learns of the others.

use std::{cmp::Reverse, collections::BTreeMap};

use guichet_core::{
    error::ToolResult,
    names::fold_tool_name,
    policy::grant::access,
    spec::{Audience, Schema, ToolPolicy, ToolSpec, Visibility},
    text::count,
    tool::{builtin::Builtin, call::Call, output::Reply},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

const MAX_FOUND_TOOLS: usize = 8;
const MAX_EXAMPLE_TOOLS: usize = 4;
/// Clients cut a longer description.
const MAX_SERVER_LIST_BYTES: usize = 1500;
const STOP_WORDS: [&str; 3] = ["the", "and", "for"];
const EXACT_NAME_SCORE: usize = 100;
const SERVER_NAME_SCORE: usize = 5;
const WORD_IN_NAME_SCORE: usize = 3;
const WORD_IN_DESCRIPTION_SCORE: usize = 1;

/// Finds more tools than are listed, with their arguments: for data, queues, search, HTTP, cookies, PDFs and more.
/// Call them with call_tool.
#[derive(Deserialize, JsonSchema)]
pub(super) struct FindTools {
    /// A few words, a tool's name or a server's. Without it, all the names are given.
    #[schemars(length(max = 500))]
    query: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct FindToolsReply {
    tools: Vec<ToolDescription>,
    /// The names of all the tools if none was found, or of all those of the server that was named.
    all: Vec<String>,
    /// How the servers of these tools say that they are to be used.
    instructions: BTreeMap<String, String>,
    #[serde(skip)]
    has_upstream_tool: bool,
}

#[derive(Serialize, JsonSchema)]
struct ToolDescription {
    name: String,
    description: String,
    input_schema: Schema,
}

impl Builtin<()> for FindTools {
    const NAME: &str = "find_tools";
    const POLICY: ToolPolicy = ToolPolicy::READS.audience(Audience::AnyGrantedAgent).trusted().compact_only();
    type Reply = FindToolsReply;

    async fn run(self, (): &(), call: &Call) -> ToolResult<FindToolsReply> {
        let project = call.conversation.project();
        let query = self.query.unwrap_or_default().to_lowercase();
        let tools = call.invoker.tools(&project.name);
        let granted = tools
            .iter()
            .map(|tool| tool.spec())
            .filter(|spec| matches!(spec.policy.visibility, Visibility::Full | Visibility::Everyday))
            .filter(|spec| access(&project.settings, call.conversation.key.principal(), spec).is_some());
        let matches = best_matches(granted.clone(), &query);
        let is_wanted = |spec: &&ToolSpec| matches.is_empty() || spec.server.eq_ignore_ascii_case(query.trim());
        let all = granted.filter(is_wanted).map(|spec| spec.name.clone()).collect();
        let mut instructions = BTreeMap::new();
        for spec in &matches {
            if let Some(foreign) = spec.upstream.as_ref().filter(|foreign| !foreign.instructions.is_empty()) {
                instructions.insert(spec.server.clone(), foreign.instructions.to_string());
            }
        }
        let has_upstream_tool = matches.iter().any(|spec| spec.upstream.is_some());
        Ok(FindToolsReply { tools: matches.into_iter().map(describe).collect(), all, instructions, has_upstream_tool })
    }
}

impl Reply for FindToolsReply {
    fn is_untrusted(&self) -> bool {
        self.has_upstream_tool
    }

    fn text(&self) -> String {
        let entry =
            |tool: &ToolDescription| format!("{}: {}\n{}\n", tool.name, tool.description, json!(tool.input_schema));
        let mut lines = Vec::from_iter(self.tools.iter().map(entry));
        lines.extend(self.instructions.iter().map(|(server, text)| format!("The server {server} says: {text}\n")));
        if self.all.len() > self.tools.len() {
            let whose = if self.tools.is_empty() { "the" } else { "that server's" };
            lines.push(format!(
                "These are all {whose} tools. Give one's name for its arguments.\n{}",
                self.all.join(", ")
            ));
        }
        lines.join("\n")
    }
}

/// Returns what the description of `find_tools` adds about the upstreams, whose tools a short list leaves out.
pub fn describe_hidden_upstreams<'a>(listed: &ToolSpec, granted: impl Iterator<Item = &'a ToolSpec>) -> Option<String> {
    if listed.name != FindTools::NAME {
        return None;
    }
    let mut by_server = BTreeMap::<_, Vec<_>>::new();
    for spec in granted.filter(|spec| spec.upstream.is_some()) {
        by_server.entry(&spec.server).or_default().push(spec.name.as_str());
    }
    if by_server.is_empty() {
        return None;
    }
    let describe = |max_examples: usize| {
        let mut text = " It also finds the tools of these servers:".to_owned();
        for (server, names) in &by_server {
            text += &format!("\n{server} ({})", count(names.len() as u64, "tool"));
            for name in names.iter().take(max_examples) {
                text += &format!(" {name}");
            }
        }
        text
    };
    let fitting = (1..=MAX_EXAMPLE_TOOLS).rev().map(describe).find(|text| text.len() <= MAX_SERVER_LIST_BYTES);
    Some(fitting.unwrap_or_else(|| describe(0)))
}

fn best_matches<'a>(specs: impl Iterator<Item = &'a ToolSpec>, query: &str) -> Vec<&'a ToolSpec> {
    let score_of = |spec: &ToolSpec| {
        let names_server = query.split_whitespace().any(|word| spec.server.eq_ignore_ascii_case(word));
        let server_score = if names_server && spec.upstream.is_some() { SERVER_NAME_SCORE } else { 0 };
        server_score + score(&spec.name, &spec.description, query)
    };
    let mut scored = Vec::from_iter(specs.map(|spec| (score_of(spec), spec)));
    scored.retain(|(score, _)| *score > 0);
    scored.sort_by_key(|(score, _)| Reverse(*score));
    scored.into_iter().take(MAX_FOUND_TOOLS).map(|(_, spec)| spec).collect()
}

/// `query` is in lower case.
fn score(name: &str, description: &str, query: &str) -> usize {
    let mut score = if fold_tool_name(query.trim()) == fold_tool_name(name) { EXACT_NAME_SCORE } else { 0 };
    let name = name.to_lowercase();
    let description = description.to_lowercase();
    let words = query.split(|c: char| !c.is_alphanumeric());
    for word in words.filter(|word| word.len() > 2 && !STOP_WORDS.contains(word)) {
        let stem = word.strip_suffix('s').unwrap_or(word);
        if name.contains(stem) {
            score += WORD_IN_NAME_SCORE;
        }
        if description.contains(stem) {
            score += WORD_IN_DESCRIPTION_SCORE;
        }
    }
    score
}

fn describe(spec: &ToolSpec) -> ToolDescription {
    ToolDescription {
        name: spec.name.clone(),
        description: spec.description.clone(),
        input_schema: spec.input_schema.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_counts_for_more_than_a_description() {
        let queries = ["get_cookie", "cookies", "browser", "the pdf"];
        let scores = queries.map(|query| score("get_cookie", "Reads what the browser keeps.", query));
        assert_eq!(scores, [106, 3, 1, 0]);
    }
}
