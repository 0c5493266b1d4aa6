//! Works out the sites that a script is meant for, which its approval names and covers.

use guichet_core::{
    error::{ToolError, ToolResult},
    network::domain::{Destination, DomainPattern},
    policy::flow::{Outbound, script_sites},
    spec::Arguments,
    tool::call::Call,
};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Default, Deserialize, JsonSchema)]
pub(crate) struct Sites {
    /// The domains that it works on, for the operator to approve. Default: those that it names, or else all allowed ones.
    #[schemars(length(max = 1000))]
    sites: Option<Vec<String>>,
}

/// The texts in which a script may name its sites.
pub(crate) struct ScriptText<'a> {
    pub(crate) source: &'a str,
    pub(crate) args: Option<&'a Arguments>,
}

impl Sites {
    /// Tells the flow guard where scripts may send. `current_site` is that of the page on which they start, if any.
    pub(crate) fn outbound(
        &self,
        call: &Call,
        scripts: &[ScriptText<'_>],
        current_site: Option<&Destination>,
    ) -> ToolResult<Outbound> {
        if let Some(declared) = &self.sites
            && !declared.is_empty()
        {
            let parse = |site: &String| {
                site.parse::<DomainPattern>().map_err(|error| ToolError::invalid(format!("sites: {error}")))
            };
            return Ok(Outbound::Script(declared.iter().map(parse).collect::<ToolResult<_>>()?));
        }
        let args = scripts.iter().filter_map(|script| script.args);
        let args_as_json: Vec<_> = args.map(|args| serde_json::json!(args).to_string()).collect();
        let texts = scripts.iter().map(|script| script.source).chain(args_as_json.iter().map(String::as_str));
        Ok(Outbound::Script(script_sites(texts, current_site, &call.conversation.network())))
    }

    /// Tells the flow guard where a script may send that starts on the conversation's current page.
    pub(crate) fn outbound_from_current_page(&self, call: &Call, script: ScriptText<'_>) -> ToolResult<Outbound> {
        let current_site = call.conversation.current_site.lock().clone();
        self.outbound(call, &[script], current_site.as_ref())
    }
}
