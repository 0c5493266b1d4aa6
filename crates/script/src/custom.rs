//! A custom tool that runs one of the operator's scripts.

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;
use guichet_core::{
    error::ToolResult,
    policy::flow::{Reach, Source, named_sites},
    settings::custom_tool::{CustomTool, SERVER, Work},
    spec::{Arguments, ToolSpec},
    tool::{
        Tool, ToolSource,
        call::{ApprovalPreview, Call, Origin, Subject},
        invoker::CallerContext,
        output::{Output, Reply},
    },
};

use crate::{
    Scripts,
    run::{Part, Run},
    saved,
    sites::Sites,
};

pub fn script_tools(scripts: Arc<Scripts>) -> ToolSource {
    Box::new(move |project| {
        let made = project.custom_tools.iter().filter_map(|declared| {
            let Work::Script(path) = &declared.work else { return None };
            Some(Arc::new(ScriptTool { scripts: scripts.clone(), declared: declared.clone(), path: path.clone() })
                as Arc<dyn Tool>)
        });
        made.collect()
    })
}

struct ScriptTool {
    scripts: Arc<Scripts>,
    declared: Arc<CustomTool>,
    path: PathBuf,
}

#[async_trait]
impl Tool for ScriptTool {
    fn spec(&self) -> &ToolSpec {
        &self.declared.spec
    }

    async fn inspect(&self, call: &Call, arguments: &Arguments) -> ToolResult<Subject> {
        let source = saved::read(&self.path)?;
        let outbound = Sites::default().outbound_here(call, (&source, Some(&self.declared.completed(arguments))))?;
        Ok(Subject { scripts: [(self.spec().name.clone(), source)].into(), ..outbound.into() })
    }

    async fn describe(&self, _: &Call, _: &Arguments) -> ToolResult<ApprovalPreview> {
        Ok(ApprovalPreview::default())
    }

    async fn run(&self, call: &Call, arguments: &Arguments) -> ToolResult<Output> {
        let source = call.saved_script(&self.spec().name)?;
        // The sites that the operator wrote into the tool are the tool's own, as an endpoint's address is.
        let own_sites = named_sites([source.as_str()], &call.conversation.network());
        let reach = match &call.reach {
            Reach::Confined(_) if !own_sites.is_empty() => Reach::Sites(own_sites),
            reach => reach.clone(),
        };
        let run = Run {
            source,
            args: self.declared.completed(arguments).into(),
            time: call.conversation.project().settings.server(SERVER).call_timeout(),
            // It is written for agents, so it behaves the same whoever calls it.
            caller_context: CallerContext {
                origin: Origin::Mcp,
                custom_tool: Some(self.spec().name.clone()),
                reach,
                ..call.delegate()
            },
            invoker: call.invoker.clone(),
            part: Part::Script,
        };
        let ran = self.scripts.run_in_foreground(call, &run).await;
        // A script may return what the agent has stored, so its links do not count as copied.
        call.note_source(Source::Workspace);
        call.note_source(Source::CustomTool(self.spec().name.clone()));
        let ran = ran?;
        Ok(Output { value: serde_json::json!(ran), text: ran.text(), ..Output::default() })
    }
}
