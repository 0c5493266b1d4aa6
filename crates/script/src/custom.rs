//! A custom tool that runs one of the operator's scripts.

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;
use guichet_core::{
    call::{Call, Origin, Sighting, Subject},
    custom::{CustomTool, SERVER, Work},
    error::ToolResult,
    invoker::Mandate,
    output::{Output, Reply},
    tool::{Arguments, Tool, ToolSource, ToolSpec},
};

use crate::{
    Scripts,
    run::{Part, Run},
    saved,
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

    async fn inspect(&self, _: &Call, _: &Arguments) -> ToolResult<Subject> {
        Ok(Subject { scripts: [(self.spec().name.clone(), saved::read(&self.path)?)].into(), ..Subject::default() })
    }

    async fn describe(&self, _: &Call, _: &Arguments) -> ToolResult<Sighting> {
        Ok(Sighting::default())
    }

    async fn run(&self, call: &Call, arguments: &Arguments) -> ToolResult<Output> {
        let run = Run {
            source: call.saved_script(&self.spec().name)?,
            args: self.declared.completed(arguments).into(),
            time: call.conversation.project().settings.server(SERVER).call_timeout(),
            // It is written for agents, so it behaves the same whoever calls it.
            mandate: Mandate { origin: Origin::Mcp, custom_tool: Some(self.spec().name.clone()), ..call.delegate() },
            invoker: call.invoker.clone(),
            part: Part::Script,
        };
        let ran = self.scripts.attend(call, &run).await?;
        Ok(Output { value: serde_json::json!(ran), text: ran.text(), ..Output::default() })
    }
}
