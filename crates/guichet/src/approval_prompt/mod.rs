//! Shows requests for approval in a terminal, one at a time, and takes the operator's answers.

mod display;

use std::{collections::HashSet, pin::pin};

use futures::{Stream, StreamExt, stream};
use guichet_admin::approvals::{ApprovalAnswer, ApprovalRequest, ApprovalScope};
use guichet_config::ControlSocket;
use guichet_core::names::ProjectName;
use guichet_os::terminal::discard_typed;
use tokio::sync::mpsc;

pub(crate) use self::display::describe_request;
use self::display::{NO_LONGER_WAITING, question};
use crate::{
    control::{
        client,
        protocol::{AnswerApproval, WatchApprovals},
    },
    terminal::{print_line, print_text},
};

/// Asks in a server's own terminal. Without one this logs only a notice, since arguments may hold a password.
pub(crate) async fn run_in_server(socket: ControlSocket, typed_lines: Option<mpsc::Receiver<String>>) {
    if let Some(typed_lines) = typed_lines
        && let Err(error) = ask_about_each(&socket, None, typed_lines).await
    {
        tracing::debug!(%error, "The terminal takes no more answers.");
    }
    let log_notice = |ApprovalRequest { id, agent, tool, .. }: &ApprovalRequest| {
        tracing::info!("Request {id}: {agent} wants to call {tool}. See it with `guichet approvals list`.");
        Ok(())
    };
    if let Err(error) = announce_each(&socket, None, log_notice).await {
        tracing::debug!(%error, "Requests for approval are no longer logged.");
    }
}

/// Calls `announce` once for each request, until the server stops.
pub(crate) async fn announce_each(
    socket: &ControlSocket,
    project: Option<ProjectName>,
    announce: impl Fn(&ApprovalRequest) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut updates = pin!(watch_requests(socket, project).await?);
    let mut announced = HashSet::new();
    while let Some(requests) = updates.next().await.transpose()? {
        for request in requests.iter().filter(|request| !announced.contains(&request.id)) {
            announce(request)?;
        }
        announced = requests.into_iter().map(|request| request.id).collect();
    }
    Ok(())
}

/// Asks about each request, until the terminal's input ends.
pub(crate) async fn ask_about_each(
    socket: &ControlSocket,
    project: Option<ProjectName>,
    mut typed_lines: mpsc::Receiver<String>,
) -> anyhow::Result<()> {
    let mut updates = pin!(watch_requests(socket, project).await?);
    let mut prompt = Prompt::default();
    loop {
        prompt.report_changes_to_shown()?;
        prompt.show_next(&mut typed_lines)?;
        tokio::select! {
            Some(requests) = updates.next() => prompt.update(requests?),
            line = typed_lines.recv() => match line {
                Some(line) => prompt.handle_line(&line, socket).await?,
                None => return Ok(()),
            },
        }
    }
}

/// Streams the requests that wait, now and after each change. Unlike a bare read, the stream can be dropped from a
/// `select!` without losing half a line.
async fn watch_requests(
    socket: &ControlSocket,
    project: Option<ProjectName>,
) -> anyhow::Result<impl Stream<Item = anyhow::Result<Vec<ApprovalRequest>>>> {
    let replies = client::send(socket, WatchApprovals).await?;
    let updates = stream::unfold(replies, async |mut replies| Some((replies.next().await, replies)));
    Ok(updates.map(move |requests| {
        let mut requests = requests?;
        requests.retain(|request| project.as_ref().is_none_or(|project| request.project == *project));
        Ok(requests)
    }))
}

#[derive(Default)]
struct Prompt {
    requests: Vec<ApprovalRequest>,
    /// A request stays on show until it is answered, so that an answer never lands on another than was read.
    shown: Option<ApprovalRequest>,
    /// The server may still list a request for a moment after its answer.
    answered: HashSet<String>,
    /// The operator has skipped these, for as long as their agents do not wait.
    postponed: HashSet<String>,
}

impl Prompt {
    fn update(&mut self, requests: Vec<ApprovalRequest>) {
        self.answered.retain(|id| requests.iter().any(|request| request.id == *id));
        self.requests = requests;
    }

    fn report_changes_to_shown(&mut self) -> anyhow::Result<()> {
        let Some(shown) = &mut self.shown else { return Ok(()) };
        match self.requests.iter().find(|request| request.id == shown.id) {
            None => {
                print_line(format_args!("\nRequest {} was answered elsewhere, or has ended.", shown.id))?;
                self.shown = None;
            }
            Some(current) if shown.waiting && !current.waiting => {
                shown.waiting = false;
                print_text(format_args!("\n{NO_LONGER_WAITING}\n{}", question(shown)))?;
            }
            Some(_) => {}
        }
        Ok(())
    }

    /// A request whose agent still waits comes before one whose agent does not.
    fn show_next(&mut self, typed_lines: &mut mpsc::Receiver<String>) -> anyhow::Result<()> {
        self.postponed.retain(|id| self.requests.iter().any(|request| request.id == *id && !request.waiting));
        if self.shown.is_some() {
            return Ok(());
        }
        let is_open =
            |request: &&ApprovalRequest| !self.answered.contains(&request.id) && !self.postponed.contains(&request.id);
        let Some(next) = self.requests.iter().filter(is_open).min_by_key(|request| !request.waiting) else {
            return Ok(());
        };
        // What was typed before the request was shown is no answer to it.
        discard_typed();
        while typed_lines.try_recv().is_ok() {}
        print_text(format_args!("\n{}\n{}", describe_request(next), question(next)))?;
        self.shown = Some(next.clone());
        Ok(())
    }

    async fn handle_line(&mut self, line: &str, socket: &ControlSocket) -> anyhow::Result<()> {
        let Some(request) = self.shown.take() else { return Ok(()) };
        if !request.waiting && line.trim().is_empty() {
            self.postponed.insert(request.id);
            return Ok(());
        }
        let Some(answer) = parse_answer(line, request.widest) else {
            print_text(question(&request))?;
            self.shown = Some(request);
            return Ok(());
        };
        match client::ask(socket, AnswerApproval { id: request.id.clone(), answer: answer.clone() }).await {
            Ok(request) => print_line(request.confirmation(&answer))?,
            Err(error) => print_line(error)?,
        }
        self.answered.insert(request.id);
        Ok(())
    }
}

fn parse_answer(line: &str, widest: ApprovalScope) -> Option<ApprovalAnswer> {
    let (word, rest) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
    let scope = match word.to_lowercase().as_str() {
        "n" | "no" | "d" | "deny" => {
            let reason = if rest.is_empty() { None } else { Some(rest.trim().to_owned()) };
            return Some(ApprovalAnswer::Deny { reason });
        }
        "y" | "yes" | "o" | "once" => ApprovalScope::Once,
        "s" | "session" => ApprovalScope::Session,
        "c" | "confirm" => ApprovalScope::ConfirmSends,
        "always" => ApprovalScope::Always,
        "a" | "all" => ApprovalScope::Site,
        _ => return None,
    };
    if rest.is_empty() && scope <= widest { Some(ApprovalAnswer::Allow(scope)) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clear_answer_is_taken() {
        let deny = |reason: Option<&str>| Some(ApprovalAnswer::Deny { reason: reason.map(str::to_owned) });
        let cases = [
            ("Y\n", Some(ApprovalAnswer::Allow(ApprovalScope::Once))),
            (" s\r\n", Some(ApprovalAnswer::Allow(ApprovalScope::Session))),
            ("n\n", deny(None)),
            ("no Use the other shop.\n", deny(Some("Use the other shop."))),
            ("\n", None),
            ("yes but wait\n", None),
        ];
        for (line, answer) in cases {
            assert_eq!(parse_answer(line, ApprovalScope::Session), answer, "{line}");
        }
    }

    #[test]
    fn an_answer_for_a_site_is_taken_only_where_it_is_offered() {
        for (line, scope) in
            [("c", ApprovalScope::ConfirmSends), ("always", ApprovalScope::Always), ("a", ApprovalScope::Site)]
        {
            assert_eq!(parse_answer(line, ApprovalScope::Site), Some(ApprovalAnswer::Allow(scope)));
            assert_eq!(parse_answer(line, ApprovalScope::Session), None);
        }
    }
}
