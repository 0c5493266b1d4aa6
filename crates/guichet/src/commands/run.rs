//! `guichet run`.

use std::io::IsTerminal;

use anyhow::{bail, ensure};
use guichet_core::{
    spec::Arguments,
    text::visible,
    tool::call::{Progress, Step},
};
use guichet_gate::present::Status;
use guichet_operator::files::Source;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;

use super::{Place, call::read_arguments};
use crate::{
    cli::Run,
    terminal::{note, say, say_json},
};

pub(super) async fn run(place: &Place, Run { script, arguments, conversation, timeout }: Run) -> anyhow::Result<()> {
    let source = Source::read(&script)?;
    ensure!(source.exists, "{} does not exist.", script.display());
    ensure!(!source.is_lossy, "{} is not in UTF-8. Save it as UTF-8.", script.display());
    let given = [
        ("script", source.text.into()),
        ("args", read_arguments(&arguments)?.into()),
        ("timeout_seconds", timeout.into()),
    ];
    let arguments = Arguments::from_iter(given.map(|(name, value)| (name.to_owned(), value)));

    let bar = ProgressBar::no_length();
    let show = |progress| match progress {
        Progress::Log(line) => Ok(bar.suspend(|| say(line))?),
        Progress::Step(step) if std::io::stderr().is_terminal() => advance(&bar, step),
        Progress::Step(step) => {
            note(visible(&step.to_string()));
            Ok(())
        }
        Progress::Waiting(_) | Progress::Joined => Ok(()),
    };
    let presented = place.call(conversation, "execute_script".to_owned(), arguments, show).await;
    bar.finish_and_clear();
    let presented = presented?;
    if presented.status != Status::Done {
        // Its log has been shown already.
        bail!(
            "{}: {}",
            script.display(),
            presented.text.split(guichet_script::LOG_HEADING).next().unwrap_or_default().trim_end()
        );
    }
    match &presented.value.unwrap_or_default()["result"] {
        Value::Null => Ok(()),
        Value::String(text) => Ok(say(text)?),
        other => say_json(other),
    }
}

fn advance(bar: &ProgressBar, Step { done, total, message }: Step) -> anyhow::Result<()> {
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
