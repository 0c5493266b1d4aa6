//! Has the owner agree to a local server that an import proposes: to its command, and to each folder and host.

use std::fmt::Display;

use anyhow::{bail, ensure};
use guichet_admin::servers::import::{ClientEntry, LocalProposal, ProposedFolder};
use guichet_config::shell_quote;
use guichet_core::{names::SecretName, settings::local::HostGrant, text::visible};

use crate::{
    cli::ImportArgs,
    terminal::{ask, confirm, print_line},
};

/// Gives `proposal.server` the rights that the owner agrees to. This fails if the owner does not agree to its command.
pub(super) fn obtain(
    entry: &ClientEntry,
    proposal: &mut LocalProposal,
    args: &ImportArgs,
    has_sandbox: bool,
) -> anyhow::Result<()> {
    let is_unconfined = proposal.runs_container || !has_sandbox;
    let obstacle =
        if has_sandbox { "It starts a container, which the sandbox cannot" } else { "This machine has no sandbox" };
    ensure!(
        !is_unconfined || args.unconfined,
        "{obstacle}. To run it with all your rights, import it with --unconfined."
    );
    if !is_unconfined && let Some(file) = &proposal.loose_data_file {
        bail!(
            "To save {}, it would need your whole home folder. Move that file into a folder of its own, change its \
             path in the entry, and import again.",
            file.display()
        );
    }
    print_command(entry, proposal)?;
    let question =
        if is_unconfined { "Run this unconfined, with all your rights?" } else { "Run this in the sandbox?" };
    ensure!(agrees(args, question)?, "You did not agree to its command.");

    let rights = &mut proposal.server.rights;
    rights.unconfined = is_unconfined;
    if proposal.wants_sharing {
        rights.shared = agrees(args, "Let all conversations share it, so that each knows what another has stored?")?;
    }
    if is_unconfined {
        return Ok(());
    }
    for ProposedFolder { path, is_writable } in &proposal.folders {
        let shown = path.to_string_lossy();
        let question = format!("Let it {} {}?", if *is_writable { "read and write" } else { "read" }, visible(&shown));
        let access = match (*is_writable, args.yes) {
            (true, false) => ask_for_access(&question)?,
            _ if !agrees(args, &question)? => Access::None,
            (true, _) => Access::Write,
            (false, _) => Access::Read,
        };
        match access {
            Access::None => {}
            Access::Read => rights.read.push(path.clone()),
            Access::Write => rights.write.push(path.clone()),
        }
    }
    for domain in &proposal.domains {
        let host =
            if *domain == HostGrant::EveryPublicHost { "every public host".to_owned() } else { domain.to_string() };
        if agrees(args, format_args!("Let it reach {host}?"))? {
            rights.domains.push(domain.clone());
        }
    }
    Ok(())
}

/// The entry has only variables for these secrets, and the vault has some by the names that they would get.
pub(super) fn obtain_for_secrets(stored: &[SecretName], server: &str, args: &ImportArgs) -> anyhow::Result<()> {
    for secret in stored {
        let question = format!("Give the stored secret {secret} to {server}?");
        ensure!(agrees(args, question)?, "You did not agree to give it {secret}.");
    }
    Ok(())
}

fn agrees(args: &ImportArgs, question: impl Display) -> anyhow::Result<bool> {
    if !args.yes {
        return confirm(format_args!("  {question}"));
    }
    print_line(format_args!("  {question} yes"))?;
    Ok(true)
}

enum Access {
    None,
    Read,
    Write,
}

fn ask_for_access(question: &str) -> anyhow::Result<Access> {
    Ok(match ask(format_args!("  {question} [y/N, or r to let it only read]"))?.as_str() {
        "y" | "yes" => Access::Write,
        "r" | "read" => Access::Read,
        _ => Access::None,
    })
}

/// A variable can change what a command does, so each is shown with it.
fn print_command(entry: &ClientEntry, proposal: &LocalProposal) -> anyhow::Result<()> {
    let server = &proposal.server;
    print_line(format_args!("\n{}, from {}:", server.name, visible(&entry.file.to_string_lossy())))?;
    let command = Vec::from_iter(server.command.iter().map(|word| shell_quote(word))).join(" ");
    print_line(format_args!("    {}", visible(&command)))?;
    for (variable, value) in &server.rights.env {
        print_line(format_args!("    with {}={}", visible(variable), visible(value)))?;
    }
    for (variable, secret) in &server.rights.env_secrets {
        print_line(format_args!("    with the secret {secret} in {}", visible(variable)))?;
    }
    Ok(())
}
