//! `guichet connect`.

use anyhow::ensure;
use guichet_operator::{
    Selection,
    connecting::{Configuration, Endpoint, deny_rules, shell_word},
};

use super::{Place, agent::issue_token};
use crate::{
    cli::{Connect, DEFAULT_PORT},
    control::client,
    terminal::{note, say},
};

pub(super) async fn run(place: &Place, Connect { client, agent, config_only }: Connect) -> anyhow::Result<()> {
    let status = client::status(&place.home).await;
    let folder = place.folder().await?;
    let token = match agent {
        Some(agent) => Some(issue_token(place, &agent).await?),
        None => {
            let (project, settings) = folder.settings()?;
            let has_local = match &status {
                Some(status) if status.serving(&folder)?.is_guest => {
                    ensure!(
                        client.uses_stdio(),
                        "The server's URL leads to another project than {project}. Give --agent NAME, or serve this \
                         project first with `guichet serve --project`."
                    );
                    settings.has_local()
                }
                Some(status) => status.local.as_ref() == Some(&status.serving(&folder)?.name),
                None => {
                    if !client.uses_stdio() && Selection::last(&place.home)?.folders(&place.home)?[0] != folder {
                        let path = shell_word(&folder.path.to_string_lossy());
                        note(format_args!("The URL leads to {project} once you run `guichet serve --project {path}`."));
                    }
                    settings.has_local()
                }
            };
            ensure!(has_local, "A client of the project {project} needs a token. Say whose, with --agent NAME.");
            None
        }
    };
    let url = status.map_or_else(|| format!("http://127.0.0.1:{DEFAULT_PORT}/mcp"), |status| status.url);
    let endpoint = Endpoint { home: &place.home, folder: &folder, url: &url, token: token.as_deref() };
    let Configuration { command, file, text, remote_text, hook } = client.configuration(&endpoint)?;
    if config_only {
        return Ok(say(text)?);
    }
    let lead = command.map_or_else(|| "Put".to_owned(), |command| format!("Run:\n\n{command}\n\nOr put"));
    say(format_args!("{lead} this in {file}:\n\n{text}\n"))?;
    if let Some(text) = remote_text {
        say(format_args!(
            "If the client runs as another user or on another machine, put this there instead:\n\n{text}\n"
        ))?;
    }
    if let Some((file, text)) = hook {
        say(format_args!(
            "So that a new chat gets neither the tabs nor the answers of the last, add this to {file}:\n\n{text}\n"
        ))?;
    }
    let (file, rules) = deny_rules(client, &place.home.path.to_string_lossy(), &folder);
    Ok(say(format_args!(
        "An agent with a shell of its own runs as you, so it could approve its own calls or edit Guichet's files.\n\
         These rules, in {file}, make that harder. Only running Guichet as another user prevents it.\n\n{rules}"
    ))?)
}
