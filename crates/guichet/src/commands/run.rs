//! `guichet run` runs a script as the operator, and `guichet types` describes the scripts' API.

use std::{io::IsTerminal, path::Path};

use anyhow::{bail, ensure};
use guichet_config::SourceFile;
use guichet_core::{
    spec::Arguments,
    text::visible,
    tool::call::{Progress, ProgressStep},
};
use guichet_script::{LOG_HEADING, declarations};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;

use super::{
    CommandContext,
    call::{call_tool, parse_arguments},
};
use crate::{
    cli::RunArgs,
    control::protocol::CallStatus,
    terminal::{print_json, print_line, print_note, print_text},
};

pub(crate) async fn print_types(context: &CommandContext) -> anyhow::Result<()> {
    print_text(declarations(&context.folder_to_read().await?.read_tools()))
}

pub(crate) async fn run(context: &CommandContext, args: RunArgs) -> anyhow::Result<()> {
    let mut arguments = Arguments::new();
    arguments.insert("script".to_owned(), read_script(&args.script)?.into());
    arguments.insert("args".to_owned(), parse_arguments(&args.arguments)?.into());
    arguments.insert("timeout_seconds".to_owned(), args.timeout.into());

    let bar = ProgressBar::no_length();
    let on_progress = |progress| show_progress(&bar, progress);
    let result = call_tool(context, args.conversation, "execute_script".to_owned(), arguments, on_progress).await;
    bar.finish_and_clear();
    let result = result?;
    if result.status != CallStatus::Done {
        // The script's log has been shown already.
        let error = result.text.split(LOG_HEADING).next().unwrap_or_default();
        bail!("{}: {}", args.script.display(), error.trim_end());
    }
    match &result.value.unwrap_or_default()["result"] {
        Value::Null => Ok(()),
        Value::String(text) => print_line(text),
        other => print_json(other),
    }
}

fn read_script(path: &Path) -> anyhow::Result<String> {
    let source = SourceFile::read(path)?;
    ensure!(source.exists, "{} does not exist.", path.display());
    ensure!(!source.is_lossy, "{} is not in UTF-8. Save it as UTF-8.", path.display());
    Ok(source.text)
}

fn show_progress(bar: &ProgressBar, progress: Progress) -> anyhow::Result<()> {
    match progress {
        Progress::Log(line) => bar.suspend(|| print_line(line))?,
        Progress::Step(step) if std::io::stderr().is_terminal() => advance_bar(bar, step)?,
        Progress::Step(step) => print_note(visible(&step.to_string())),
        Progress::Waiting(_) | Progress::Joined => {}
    }
    Ok(())
}

fn advance_bar(bar: &ProgressBar, ProgressStep { done, total, message }: ProgressStep) -> anyhow::Result<()> {
    let template = if total.is_some() {
        "{bar:30} {pos}/{len}, {eta} left  {wide_msg}"
    } else {
        "{spinner} {pos}, {elapsed}  {wide_msg}"
    };
    bar.set_style(ProgressStyle::with_template(template)?);
    bar.update(|state| {
        state.set_len(total.unwrap_or_default() as u64);
        state.set_pos(done as u64);
    });
    bar.set_message(visible(&message.unwrap_or_default()).into_owned());
    Ok(())
}
