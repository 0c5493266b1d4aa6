//! The sites that a script is meant for, which its approval names and covers.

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

/// A script's source, and what it reads as `args`.
pub(crate) type Program<'a> = (&'a str, Option<&'a Arguments>);

impl Sites {
    /// `current` is the site of the page on which the programs start, if they start on one.
    pub(crate) fn outbound(
        &self,
        call: &Call,
        programs: &[Program<'_>],
        current: Option<&Destination>,
    ) -> ToolResult<Outbound> {
        if let Some(declared) = self.sites.as_ref().filter(|sites| !sites.is_empty()) {
            let parse = |site: &String| {
                site.parse::<DomainPattern>().map_err(|error| ToolError::invalid(format!("sites: {error}")))
            };
            return Ok(Outbound::Script(declared.iter().map(parse).collect::<ToolResult<_>>()?));
        }
        let args =
            Vec::from_iter(programs.iter().filter_map(|(_, args)| Some(serde_json::json!((*args)?).to_string())));
        let texts = programs.iter().map(|(source, _)| *source).chain(args.iter().map(String::as_str));
        Ok(Outbound::Script(script_sites(texts, current, &call.conversation.network())))
    }

    /// For a script that starts on the conversation's current page.
    pub(crate) fn outbound_here(&self, call: &Call, program: Program<'_>) -> ToolResult<Outbound> {
        let current = call.conversation.current_site.lock().clone();
        self.outbound(call, &[program], current.as_ref())
    }
}
