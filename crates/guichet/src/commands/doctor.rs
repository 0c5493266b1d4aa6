//! `guichet doctor`.

use std::sync::Arc;

use anyhow::{anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use guichet_browser::{Browser, ProfileKey, find_chromium};
use guichet_core::{
    conversation::{Conversation, ConversationKey},
    error::ToolError,
    names::AgentName,
    settings::{
        powershell::{Mode, SERVER},
        project::Project,
    },
    text::count,
};
use guichet_net::Dialer;
use guichet_operator::{Home, trust::Trust};
use guichet_os::system::is_root;
use guichet_sandbox::Sandbox;
use guichet_store::{Backing, Store, random, workspace::Workspaces};
use tokio::sync::watch;

use super::{Place, check};
use crate::{control::client, terminal::say};

pub(super) async fn run(place: &Place) -> anyhow::Result<()> {
    let home = &place.home;
    let files = check::examine(place).await.map(|(summary, warnings)| {
        warnings.iter().fold(summary, |text, warning| format!("{text}\nWarning: {warning}"))
    });
    let server =
        client::status(home).await.map(|status| format!("Running at {} (process {}).", status.url, status.process));
    // The programs are tried apart from the store, so that a fault of that does not hide theirs.
    let scratch = tempfile::Builder::new().prefix("doctor-").tempdir_in(&home.path)?;
    let key = BASE64_STANDARD.encode(random::bytes::<32>());
    let store = Store::open(scratch.path(), &Backing::with_key(&key)).await?;
    let [sandbox, powershell] = try_programs(place, store.workspaces.clone()).await;
    let findings = [
        ("Home", Ok(home.path.display().to_string())),
        ("Store", try_store(home).await),
        ("Files", files),
        ("Chromium", try_chromium(home, &store).await),
        ("Sandbox", sandbox),
        ("PowerShell", powershell),
        ("Server", Ok(server.unwrap_or_else(|| "Not running.".to_owned()))),
    ];
    for (subject, finding) in &findings {
        let (mark, text) =
            finding.as_ref().map_or_else(|error| ("FAIL", format!("{error:#}")), |text| ("ok", text.clone()));
        say(format_args!("{mark:5} {subject:11} {}", text.replace('\n', &format!("\n{:18}", ""))))?;
    }
    let failures = findings.iter().filter(|(_, finding)| finding.is_err()).count();
    ensure!(failures == 0, "{} failed.", count(failures as u64, "check"));
    Ok(())
}

async fn try_store(home: &Home) -> anyhow::Result<String> {
    let store = home.store().await?;
    store.check_blobs().await?;
    let database = if store.nodes.are_several() { "PostgreSQL" } else { "SQLite" };
    Ok(format!("{database} and the blobs answer. The master key is in {}.", store.key.source))
}

async fn try_chromium(home: &Home, store: &Store) -> anyhow::Result<String> {
    let options = home.browser_options(false);
    let program = find_chromium(&options)?;
    let browser = Browser::new(options, Dialer::default(), store.workspaces.clone(), ProfileKey::new(&store.key));
    let version = browser.probe().await;
    browser.close().await;
    let sandbox = if is_root() { "\nAs root it runs without its sandbox. Use an ordinary user." } else { "" };
    Ok(format!("{} starts, from {}.{sandbox}", version?, program.display()))
}

/// The sandbox and PowerShell, each tried as a call of the operator's would.
async fn try_programs(place: &Place, workspaces: Workspaces) -> [anyhow::Result<String>; 2] {
    let prepare = async {
        let folder = place.folder_to_read().await?;
        let project = Trust::of(&place.home).load(&folder).unwrap_or(Project::named("default".parse()?));
        let key = ConversationKey {
            project: project.name.clone(),
            agent: AgentName::operator(),
            user: None,
            id: "doctor".parse()?,
        };
        let conversation = Arc::new(Conversation::new(key, watch::channel(Arc::new(project)).1));
        anyhow::Ok((place.home.runner(workspaces, &[folder]), conversation))
    };
    let (runner, conversation) = match prepare.await {
        Ok(prepared) => prepared,
        Err(error) => return [Err(anyhow!("{error:#}")), Err(error)],
    };
    let cause = |error: ToolError| error.detail.unwrap_or(error.message);
    let sandbox = match runner.try_sandbox(conversation.clone()).await {
        Ok(version) => Ok(format!("Python {version} runs in it.")),
        Err(error) => Err(anyhow!("{}\nrun_python and run_command refuse. {}", cause(error), Sandbox::remedy())),
    };
    let settings = &conversation.project().settings;
    let mode = if settings.server(SERVER).mode == Mode::Host { "on the host" } else { "in the sandbox" };
    let is_granted =
        settings.agents.values().any(|agent| agent.grants.as_ref().is_some_and(|it| it.contains_key(SERVER)));
    let powershell = match runner.try_powershell(conversation.clone()).await {
        Ok(version) => Ok(format!("{version} runs {mode}.")),
        Err(error) if is_granted => Err(anyhow!(cause(error))),
        Err(error) => Ok(format!("No agent is granted it, and it does not start: {}", cause(error))),
    };
    runner.close().await;
    [sandbox, powershell]
}
