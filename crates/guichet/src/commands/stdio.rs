//! `guichet stdio` relays standard input and output to the running server, and starts one if need be.

use anyhow::ensure;
use guichet_admin::random;
use guichet_relay::{OpenRequests, refuse_requests};

use super::{
    CommandContext,
    background::{STARTED, start_server},
    context::print_problems,
};
use crate::{
    cli::StdioArgs,
    control::{
        client,
        protocol::{GetStatus, OpenMcp, Request},
    },
    terminal::print_note,
};

pub(crate) async fn run(context: &CommandContext, args: StdioArgs) -> anyhow::Result<()> {
    let is_start_only = args.start_only;
    let request = prepare_request(context, args).await.map_err(refuse_requests)?;
    if is_start_only {
        return Ok(());
    }
    let project_folder = context.trusted_choice().await?.map(|folder| folder.path.clone());
    let first = serde_json::to_string(&request.clone().into_message())?;
    let resumed = serde_json::to_string(&OpenMcp { is_resumed: true, ..request }.into_message())?;
    guichet_relay::exec(&context.home, project_folder, OpenRequests { first, resumed })
}

/// Makes sure that a server runs, and that it has the client's project.
async fn prepare_request(context: &CommandContext, args: StdioArgs) -> anyhow::Result<OpenMcp> {
    let chosen = context.trusted_choice().await?;
    if client::status(&context.home).await.is_none() {
        ensure!(
            !context.home.is_stopped(),
            "The operator has stopped Guichet, so no client starts it. `guichet start` or `guichet serve` does."
        );
        start_server(context).await?;
        print_note(STARTED);
    }
    let status = context.ask(GetStatus).await?;
    let served = chosen.map(|folder| status.require_project(folder)).transpose()?;
    if let Some(project) = served.or(status.projects.first()) {
        print_problems(project);
    }
    Ok(OpenMcp {
        token: args.token.filter(|token| !token.is_empty()),
        project: served.map(|served| served.name.clone()),
        conversation: args.conversation,
        is_compact: args.compact,
        uses_chat_keys: args.chat_keys,
        session: format!("stdio-{}", random::name::<8>()).parse()?,
        is_resumed: false,
    })
}
