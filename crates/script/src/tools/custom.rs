//! Offers the operator's scripts as custom tools.

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;
use guichet_core::{
    error::ToolResult,
    policy::flow::{Reach, Source, named_sites},
    settings::custom_tool::{CustomTool, CustomToolAction, SERVER},
    spec::{Arguments, ToolSpec},
    tool::{
        Tool, ToolSource,
        call::{ApprovalPreview, Call, CallInspection, Origin},
        invoker::CallerContext,
        output::{Output, Reply},
    },
};

use crate::{
    run::{Execution, ExecutionKind, foreground::run_in_foreground},
    saved,
    service::ScriptService,
    sites::{ScriptText, Sites},
};

/// Makes a tool of each script that a project declares as a custom tool.
pub fn script_tools(scripts: Arc<ScriptService>) -> ToolSource {
    Box::new(move |project| {
        let mut tools: Vec<Arc<dyn Tool>> = Vec::new();
        for declared in project.custom_tools.iter() {
            if let CustomToolAction::Script(path) = &declared.work {
                tools.push(Arc::new(ScriptTool {
                    scripts: scripts.clone(),
                    declared: declared.clone(),
                    path: path.clone(),
                }));
            }
        }
        tools
    })
}

struct ScriptTool {
    scripts: Arc<ScriptService>,
    declared: Arc<CustomTool>,
    path: PathBuf,
}

#[async_trait]
impl Tool for ScriptTool {
    fn spec(&self) -> &ToolSpec {
        &self.declared.spec
    }

    async fn inspect(&self, call: &Call, arguments: &Arguments) -> ToolResult<CallInspection> {
        let source = saved::read_file(&self.path)?;
        let args = self.declared.with_defaults(arguments);
        let script = ScriptText { source: &source, args: Some(&args) };
        let outbound = Sites::default().outbound_from_current_page(call, script)?;
        Ok(CallInspection { scripts: [(self.spec().name.clone(), source)].into(), ..outbound.into() })
    }

    async fn describe(&self, _: &Call, _: &Arguments) -> ToolResult<ApprovalPreview> {
        Ok(ApprovalPreview::default())
    }

    async fn run(&self, call: &Call, arguments: &Arguments) -> ToolResult<Output> {
        let source = call.saved_script(&self.spec().name)?;
        // The sites that the operator wrote into the tool are the tool's own, as an endpoint's address is.
        let tool_sites = named_sites([source.as_str()], &call.conversation.network());
        let reach = match &call.reach {
            Reach::Confined(_) if !tool_sites.is_empty() => Reach::Sites(tool_sites),
            reach => reach.clone(),
        };
        let execution = Execution {
            source,
            args: self.declared.with_defaults(arguments).into(),
            timeout: call.conversation.project().settings.server(SERVER).call_timeout(),
            // The tool is written for agents, so it behaves the same whoever calls it.
            caller_context: CallerContext {
                origin: Origin::Mcp,
                custom_tool: Some(self.spec().name.clone()),
                reach,
                ..call.delegate()
            },
            invoker: call.invoker.clone(),
            kind: ExecutionKind::Script,
        };
        let outcome = run_in_foreground(&execution, &self.scripts.slots, call).await;
        // A script may return what the agent has stored, so its links do not count as copied.
        call.note_source(Source::Workspace);
        call.note_source(Source::CustomTool(self.spec().name.clone()));
        let result = outcome?;
        Ok(Output { value: serde_json::json!(result), text: result.text(), ..Output::default() })
    }
}
