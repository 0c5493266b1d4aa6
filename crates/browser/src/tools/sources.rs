//! Tells the flow guard which site a page tool's result comes from.

use guichet_core::{
    error::ToolResult,
    network::domain::Destination,
    policy::flow::Source,
    spec::Arguments,
    tool::{Tool, call::Call, output::Output},
};
use serde_json::Value;

use crate::state::browser::Browser;

impl Browser {
    /// The page may change while it is read, so both the site before and the site after count.
    pub(crate) async fn run_noting_sources(
        &self,
        tool: &dyn Tool,
        call: &Call,
        arguments: &Arguments,
    ) -> ToolResult<Output> {
        let is_of_one_page = tool.spec().argument_names().any(|name| name == "tab");
        let tab = arguments.get("tab").and_then(Value::as_str).filter(|id| !id.is_empty());
        let before = self.site_of_tab(call, tab);
        let outcome = tool.run(call, arguments).await;
        if is_of_one_page {
            let sites = before.into_iter().chain(self.site_of_tab(call, tab));
            sites.for_each(|site| call.note_source(Source::site(&site)));
        }
        let current = self.site_of_tab(call, None);
        *call.conversation.current_site.lock() = current;
        outcome
    }

    fn site_of_tab(&self, call: &Call, id: Option<&str>) -> Option<Destination> {
        let context = self.seat(&call.conversation).context()?;
        let tab = match id {
            Some(id) => context.tabs().into_iter().find(|tab| tab.id == id),
            None => context.current(),
        };
        tab?.destination()
    }
}
