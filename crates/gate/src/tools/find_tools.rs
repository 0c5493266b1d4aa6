//! `find_tools` and `call_tool`, through which a client that lists few tools reaches them all.

use std::sync::LazyLock;

use guichet_core::{
    error::{ToolError, ToolResult},
    names::fold_tool_name,
    policy::grant::access,
    spec::{Arguments, Audience, Schema, ToolPolicy, ToolSpec, Visibility},
    tool::{
        builtin::{Builtin, ServerDefinition},
        call::Call,
        output::{Done, Reply},
    },
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

const MAX_FOUND_TOOLS: usize = 8;
const POLICY: ToolPolicy = ToolPolicy::READS.audience(Audience::AnyGrantedAgent).trusted().compact_only();

pub(crate) static TOOLS_SERVER: LazyLock<ServerDefinition<()>> = LazyLock::new(|| {
    let mut server = ServerDefinition::new("tools");
    server.add::<FindTools>().add::<CallTool>();
    server
});

/// The call that a call to `call_tool` stands for. The gate then sees that one alone.
pub(crate) fn unwrap(name: &str, arguments: &Arguments) -> Option<(String, Arguments)> {
    (fold_tool_name(name) == fold_tool_name(CallTool::NAME)).then_some(())?;
    let CallTool { name, arguments } = CallTool::deserialize(arguments).ok()?;
    Some((name, arguments.unwrap_or_default()))
}

/// Finds more tools than are listed, with their arguments: for data, queues, search, HTTP, cookies, PDFs and more.
/// Call them with call_tool.
#[derive(Deserialize, JsonSchema)]
struct FindTools {
    /// A few words, or a tool's name. Without it, all the names are given.
    #[schemars(length(max = 500))]
    query: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Found {
    tools: Vec<Described>,
    /// The names of all the tools, if none was found.
    all: Vec<String>,
    #[serde(skip)]
    has_an_upstreams: bool,
}

#[derive(Serialize, JsonSchema)]
struct Described {
    name: String,
    description: String,
    input_schema: Schema,
}

impl Reply for Found {
    fn is_untrusted(&self) -> bool {
        self.has_an_upstreams
    }

    fn text(&self) -> String {
        let tools = self
            .tools
            .iter()
            .map(|tool| format!("{}: {}\n{}\n", tool.name, tool.description, json!(tool.input_schema)));
        Self::lines_or(
            tools,
            &format!("These are all the tools. Give one's name for its arguments.\n{}", self.all.join(", ")),
        )
    }
}

impl Builtin<()> for FindTools {
    const NAME: &str = "find_tools";
    const POLICY: ToolPolicy = POLICY;
    type Reply = Found;

    async fn run(self, (): &(), call: &Call) -> ToolResult<Found> {
        let project = call.conversation.project();
        let query = self.query.unwrap_or_default().to_lowercase();
        let tools = call.invoker.tools(&project.name);
        let listed = tools
            .iter()
            .map(|tool| tool.spec())
            .filter(|spec| matches!(spec.policy.visibility, Visibility::Full | Visibility::Everyday));
        let granted = listed.filter(|spec| access(&project.settings, call.conversation.key.who(), spec).is_some());
        let mut ranked: Vec<_> =
            granted.clone().map(|spec| (score(spec, &query), spec)).filter(|(score, _)| *score > 0).collect();
        ranked.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
        let described = |(_, spec): &(usize, &ToolSpec)| Described {
            name: spec.name.clone(),
            description: spec.description.clone(),
            input_schema: spec.input_schema.clone(),
        };
        let all = granted.filter(|_| ranked.is_empty()).map(|spec| spec.name.clone()).collect();
        ranked.truncate(MAX_FOUND_TOOLS);
        let has_an_upstreams = ranked.iter().any(|(_, spec)| spec.foreign.is_some());
        Ok(Found { tools: ranked.iter().map(described).collect(), all, has_an_upstreams })
    }
}

fn score(spec: &ToolSpec, query: &str) -> usize {
    let description = spec.description.to_lowercase();
    let words = query
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| word.len() > 2 && !["the", "and", "for"].contains(word));
    let stems = words.map(|word| word.strip_suffix('s').unwrap_or(word));
    let found: usize = stems
        .map(|stem| 3 * usize::from(spec.name.to_lowercase().contains(stem)) + usize::from(description.contains(stem)))
        .sum();
    found + 100 * usize::from(fold_tool_name(query.trim()) == fold_tool_name(&spec.name))
}

/// Calls any tool by its name, listed or not. It is granted, approved and audited as that tool.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CallTool {
    /// As find_tools gives it.
    name: String,
    /// That tool's arguments.
    arguments: Option<Arguments>,
}

impl Builtin<()> for CallTool {
    const NAME: &str = "call_tool";
    const POLICY: ToolPolicy = ToolPolicy { effect: ToolPolicy::ACTS.effect, ..POLICY }.sensitive(&["arguments"]);
    type Reply = Done;

    /// Only a call that names this tool again gets here.
    async fn run(self, (): &(), _: &Call) -> ToolResult<Done> {
        Err(ToolError::invalid("call_tool cannot call itself. Give the name of the tool to call."))
    }
}

/// Its result has the shape of whichever tool it calls.
pub(crate) fn has_no_fixed_result(spec: &ToolSpec) -> bool {
    spec.name == CallTool::NAME
}
