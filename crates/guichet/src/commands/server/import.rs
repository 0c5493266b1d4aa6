//! `guichet server import` declares the servers of another client's file, with their tokens in the vault.

use std::path::Path;

use guichet_admin::servers::import::{import_server, read_client_file};
use guichet_core::text::{count, visible};

use crate::{commands::CommandContext, terminal::print_line};

pub(super) async fn run(context: &CommandContext, file: &Path) -> anyhow::Result<()> {
    let entries = read_client_file(file)?;
    let admin = context.project_admin().await?;
    let mut imported = 0;
    let mut has_copied_tokens = false;
    for entry in &entries {
        match import_server(&admin, entry).await {
            Ok(server) => {
                print_line(format_args!("Imported {}", server.summary))?;
                imported += 1;
                has_copied_tokens |= server.has_copied_token;
            }
            Err(reason) => print_line(format_args!("Skipped {}: {reason:#}", visible(&entry.name)))?,
        }
    }
    context.reload_project(admin.folder()).await;
    let total = count(entries.len() as u64, "server");
    print_line(format_args!("\n{imported} of {total}. `guichet server test NAME` discovers a server's tools."))?;
    if has_copied_tokens {
        let file = file.display();
        print_line(format_args!("{file} is unchanged and still holds the tokens. Remove those servers from it."))?;
    }
    Ok(())
}
