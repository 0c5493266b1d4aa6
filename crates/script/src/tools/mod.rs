//! Declares the tools of the `script` server, and the operator's custom tools that run a script.

pub(crate) mod custom;
mod execute_script;
mod run_options;
mod script_api;
mod script_list;
mod script_run;
mod tasks;
mod workers;

use std::sync::{Arc, LazyLock};

use guichet_core::{
    spec::{Audience, ToolPolicy},
    tool::builtin::ServerDefinition,
};

use crate::service::ScriptService;

const SERVER: &str = "script";
const READS: ToolPolicy = ToolPolicy::READS.audience(Audience::NotThePublic);
const MOVES: ToolPolicy = ToolPolicy::MOVES.audience(Audience::NotThePublic);
const ACTS: ToolPolicy = ToolPolicy::ACTS.audience(Audience::NotThePublic).runs_code().own_time();

pub static SCRIPT_SERVER: LazyLock<ServerDefinition<Arc<ScriptService>>> = LazyLock::new(|| {
    let mut server = ServerDefinition::new(SERVER);
    server.add::<execute_script::ExecuteScript>();
    server.add::<script_list::ScriptList>();
    server.add::<script_run::ScriptRun>();
    server.add::<script_api::ScriptApi>();
    server.add::<tasks::TaskList>();
    server.add::<tasks::TaskGet>();
    server.add::<tasks::TaskCancel>();
    server.add::<workers::WorkersStart>();
    server.add::<workers::WorkersStop>();
    server.add::<workers::WorkersPause>();
    server.add::<workers::WorkersResume>();
    server.add::<workers::WorkersStatus>();
    server
});
