//! `guichet completions` and `guichet man` describe the command line to a shell and to `man`.

use std::path::Path;

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::{cli::Cli, terminal::print_text};

pub(crate) fn print_completions(shell: Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "guichet", &mut script);
    print_text(String::from_utf8(script)?)
}

pub(crate) fn write_man_pages(folder: &Path) -> anyhow::Result<()> {
    let failed = || format!("{} cannot be written", folder.display());
    std::fs::create_dir_all(folder).with_context(failed)?;
    clap_mangen::generate_to(Cli::command(), folder).with_context(failed)
}
