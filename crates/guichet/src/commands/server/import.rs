//! `guichet server import` moves the servers of other clients behind the gate, and says what is left to do.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::ensure;
use futures::{StreamExt, stream};
use guichet_admin::{
    ProjectAdmin,
    servers::{
        import::{
            ClientEntry, ImportStep, ImportedServer, begin_import, find_users_files, import_local, import_remote,
            read_client_file,
        },
        local::MachineOwner,
    },
};
use guichet_core::{
    settings::upstream::Auth,
    text::{count, visible},
};

use super::{add_remedy, consent, grant_reminder, upstream_client::UpstreamClient};
use crate::{
    cli::ImportArgs,
    commands::CommandContext,
    control::protocol::TestServer,
    terminal::{comma_separated, print_line},
};

const MAX_CONCURRENT_TESTS: usize = 4;

#[derive(Default)]
struct Summary {
    imported: Vec<String>,
    /// These need nothing more before their tools are discovered.
    ready: Vec<String>,
    tool_counts: BTreeMap<String, usize>,
    left_to_do: Vec<String>,
    /// Names, for each file, its entries that Guichet now has.
    to_remove: BTreeMap<PathBuf, Vec<String>>,
    has_copied_tokens: bool,
}

pub(super) async fn run(context: &CommandContext, args: &ImportArgs) -> anyhow::Result<()> {
    let admin = context.project_admin().await?;
    let mut summary = Summary::default();
    let entries = read_entries(&admin, args, &mut summary)?;
    let owner = MachineOwner::new(&admin)?;
    for entry in &entries {
        match import_entry(&admin, &owner, entry, args).await {
            Ok(Some(server)) => summary.add(&admin, server)?,
            Ok(None) => {}
            Err(reason) => {
                print_line(format_args!("Skipped {}: {reason:#}", visible(&entry.name)))?;
                continue;
            }
        }
        summary.to_remove.entry(entry.file.clone()).or_default().push(visible(&entry.name).into_owned());
    }
    context.reload_project(admin.folder()).await;
    if !args.no_test && !summary.ready.is_empty() {
        discover_tools(context, &admin, &mut summary).await?;
    }
    summary.print(entries.len())
}

/// Of the user's own files, one that cannot be read does not hold up the others.
fn read_entries(admin: &ProjectAdmin, args: &ImportArgs, summary: &mut Summary) -> anyhow::Result<Vec<ClientEntry>> {
    let project_folder = &admin.folder().path;
    if let Some(file) = &args.file {
        let entries = read_client_file(file, project_folder)?;
        ensure!(!entries.is_empty(), "{} has no server under \"mcpServers\" or another client's key.", file.display());
        return Ok(entries);
    }
    let mut entries = Vec::new();
    for file in find_users_files()? {
        match read_client_file(&file, project_folder) {
            Ok(found) => entries.extend(found),
            Err(error) => summary.left_to_do.push(format!("Mend this, and import again: {error:#}")),
        }
    }
    entries.retain(|entry| !entry.is_guichet());
    ensure!(
        !entries.is_empty() || !summary.left_to_do.is_empty(),
        "None of your clients' own files has a server. To import a repository's file, name it."
    );
    Ok(entries)
}

/// Gives `None` for a server that the project has already. The error says why the entry is skipped.
async fn import_entry(
    admin: &ProjectAdmin,
    owner: &MachineOwner<'_>,
    entry: &ClientEntry,
    args: &ImportArgs,
) -> anyhow::Result<Option<ImportedServer>> {
    let step = begin_import(admin, entry).await?;
    let reused = step.reused_secrets(admin).await?;
    match step {
        ImportStep::Known(name) => {
            print_line(format_args!("{name} is declared already. Whatever its entry blocks is blocked here too."))?;
            Ok(None)
        }
        ImportStep::Remote(proposal) => {
            consent::obtain_for_secrets(&reused, &format!("{} at {}", proposal.name, proposal.site), args)?;
            import_remote(admin, entry, *proposal).await.map(Some)
        }
        ImportStep::Local(mut proposal) => {
            consent::obtain(entry, &mut proposal, args, owner.has_sandbox().await)?;
            consent::obtain_for_secrets(&reused, &proposal.server.name, args)?;
            import_local(owner, entry, &proposal).await.map(Some)
        }
    }
}

async fn discover_tools(context: &CommandContext, admin: &ProjectAdmin, summary: &mut Summary) -> anyhow::Result<()> {
    let (_, settings) = admin.folder().read_settings()?;
    UpstreamClient::with(context, async |client| {
        let test = async |name: String| {
            let report = client.ask(TestServer { project: client.project(), server: name.clone() }).await;
            (name, report)
        };
        let mut reports = stream::iter(std::mem::take(&mut summary.ready)).map(test).buffered(MAX_CONCURRENT_TESTS);
        while let Some((name, report)) = reports.next().await {
            match report {
                Ok(report) => {
                    summary.tool_counts.insert(name, report.counts[0]);
                }
                Err(error) => {
                    let error = add_remedy(error, &name, settings.server(&name)).to_string().replace('\n', "\n    ");
                    summary.left_to_do.push(format!("Run `guichet server test {name}` once this is mended: {error}"));
                    // The client's entry may be the only one that works.
                    summary.to_remove.values_mut().for_each(|names| names.retain(|other| *other != name));
                }
            }
        }
        Ok(())
    })
    .await
}

impl Summary {
    fn add(&mut self, admin: &ProjectAdmin, server: ImportedServer) -> anyhow::Result<()> {
        let ImportedServer { name, secrets, auth, remarks } = server;
        let mut sentences = vec![format!("Imported {name}.")];
        sentences.extend(secrets.moved.iter().map(|secret| format!("The vault now has {secret}.")));
        sentences.extend(remarks);
        print_line(visible(&sentences.join(" ")))?;

        let mut steps = Vec::new();
        for (secret, variable) in &secrets.missing {
            steps.push(format!("run `guichet secret set {secret}`, which stands for {}", visible(variable)));
        }
        if let Auth::OAuth(_) = auth {
            steps.push(format!("sign in with `guichet server login {name}`"));
        }
        if steps.is_empty() {
            self.ready.push(name.clone());
        } else {
            self.left_to_do
                .push(format!("For {name}, {}. Then run `guichet server test {name}`.", steps.join(", and ")));
        }
        self.left_to_do.extend(grant_reminder(admin, &name)?);
        self.has_copied_tokens |= !secrets.moved.is_empty();
        self.imported.push(name);
        Ok(())
    }

    fn print(mut self, entry_count: usize) -> anyhow::Result<()> {
        let with_tools = |name: &String| match self.tool_counts.get(name) {
            Some(tools) => format!("{name} ({})", count(*tools as u64, "tool")),
            None => name.clone(),
        };
        let names = comma_separated(self.imported.iter().map(with_tools));
        let total = count(entry_count as u64, "server");
        let separator = if names.is_empty() { "" } else { ": " };
        print_line(format_args!("\n{} of {total} came over{separator}{names}.", self.imported.len()))?;

        self.left_to_do
            .extend(self.ready.iter().map(|name| format!("`guichet server test {name}` discovers its tools.")));
        let tokens = if self.has_copied_tokens { ", and the file still holds any tokens" } else { "" };
        for (file, names) in self.to_remove.iter().filter(|(_, names)| !names.is_empty()) {
            self.left_to_do.push(format!(
                "Remove {} from {}, which is unchanged. Until then the client goes around the gate{tokens}.",
                names.join(", "),
                file.display()
            ));
        }
        if !self.left_to_do.is_empty() {
            print_line("Left to do:")?;
        }
        self.left_to_do.iter().try_for_each(|step| print_line(format_args!("  - {step}")))
    }
}
