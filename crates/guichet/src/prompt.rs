//! Shows approval requests in a terminal, one at a time, and takes the operator's answers.

use std::collections::HashSet;

use futures::{Stream, StreamExt};
use guichet_core::{
    names::ProjectName,
    policy::flow::{Explanation, FlaggedValue, list_sites},
    text::visible,
};
use guichet_gate::approvals::{Answer, Approval, Scope};
use guichet_operator::Home;
use guichet_os::{terminal::columns, terminal::discard_typed};
use tokio::sync::mpsc;

use crate::{
    control::{Connection, Order, client},
    terminal::{say, write},
};

const DESERTED: &str =
    "  The agent has stopped waiting. An answer is kept five minutes for its retry. Enter alone puts it off.";

const BAR: &str = "             | ";

/// Everything about a request, with nothing shortened and every hidden character shown.
pub(crate) fn show(request: &Approval) -> String {
    let Approval { id, agent, project, conversation, tool, .. } = request;
    let mut lines = vec![
        format!("Request {id}: {agent} wants to call {tool}"),
        format!("  from       project {project}, conversation {conversation}"),
    ];
    lines.extend(request.user.iter().map(|user| format!("  for        {user}")));
    let place = request.page.clone().or(request.site.as_ref().map(ToString::to_string));
    lines.extend(place.map(|place| format!("  on         {place}")));
    let is_elsewhere =
        |site: &String| request.page.as_ref().is_some_and(|page| !format!("{page}/").starts_with(&format!("{site}/")));
    lines.extend(
        request.site.as_ref().map(ToString::to_string).filter(is_elsewhere).map(|site| format!("  in a frame {site}")),
    );
    lines.extend(request.target.iter().map(|target| format!("  target     {target}")));
    lines.extend(request.operation.iter().map(|operation| format!("  operation  {operation}")));
    let labels = std::iter::once("arguments").chain(std::iter::repeat(""));
    for ((name, value), label) in request.arguments.iter().zip(labels) {
        match value.as_str().filter(|text| text.contains('\n')) {
            // A script is read as it was written. The bar keeps its lines from passing for ours.
            Some(text) => {
                lines.push(format!("  {label:10} {name} ="));
                let shown = |line: &str| format!("{BAR}{}", line.replace('\t', "⇥   "));
                lines.extend(text.replace("\r\n", "␍\n").split('\n').map(shown));
            }
            None => lines.push(format!("  {label:10} {name} = {value}")),
        }
    }
    let Explanation { reason, flagged, sites, session_flow } = &request.explanation;
    lines.extend(sites.iter().map(|sites| format!("  may reach  {}", list_sites(sites))));
    lines.push(format!("  why        {reason}"));
    lines.extend(flagged.iter().map(|FlaggedValue { value, note }| format!("  look at    {value}: {note}")));
    let session_flow = session_flow.iter().filter(|_| request.widest > Scope::Once);
    lines.extend(session_flow.map(|flow| format!("  note       An answer for the session allows {flow}.")));
    lines.extend(request.warning.iter().map(|warning| format!("  WARNING    {warning}")));
    if !request.waiting {
        lines.push(DESERTED.to_owned());
    }
    lines.iter().map(|line| wrapped(&visible(line), columns())).collect::<Vec<_>>().join("\n")
}

/// Left to the terminal, a long line would go on at the margin, where it could pass for one of ours.
fn wrapped(line: &str, columns: Option<usize>) -> String {
    let mut text = String::new();
    let mut used = 0;
    for character in line.chars() {
        let width = if character.is_ascii() { 1 } else { 2 };
        if columns.is_some_and(|columns| used + width > columns) {
            text += &format!("\n{}", BAR.replace('|', ":"));
            used = BAR.len();
        }
        text.push(character);
        used += width;
    }
    text
}

fn question(request: &Approval) -> String {
    let wider = match request.widest {
        Scope::Once => "yes",
        Scope::Session => "once, [s] for this session",
        Scope::ConfirmSends | Scope::Always | Scope::Site => {
            "once, [s] for this session, [c] this site, confirming what is sent, [always] the same for good, \
             [a] all ordinary actions on this site"
        }
    };
    // Long arguments may have pushed the heading off the screen, so the tool is named again.
    format!("Allow {}? [y] {wider}, [n] deny, then Enter: ", request.tool)
}

fn read_answer(line: &str, widest: Scope) -> Option<Answer> {
    let (word, rest) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
    let scope = match word.to_lowercase().as_str() {
        "n" | "no" | "d" | "deny" => {
            return Some(Answer::Deny { reason: (!rest.is_empty()).then(|| rest.trim().to_owned()) });
        }
        "y" | "yes" | "o" | "once" => Scope::Once,
        "s" | "session" => Scope::Session,
        "c" | "confirm" => Scope::ConfirmSends,
        "always" => Scope::Always,
        "a" | "all" => Scope::Site,
        _ => return None,
    };
    (rest.is_empty() && scope <= widest).then_some(Answer::Allow(scope))
}

/// The list of requests now, and after each change.
async fn lists(
    home: &Home,
    project: Option<ProjectName>,
) -> anyhow::Result<impl Stream<Item = anyhow::Result<Vec<Approval>>>> {
    let connection = Connection::open(home, &Order::Approvals).await?;
    Ok(futures::stream::unfold((connection, project), async |(mut connection, project)| {
        let is_wanted = |request: &Approval| project.as_ref().is_none_or(|project| request.project == *project);
        let list = connection.reply().await.map(|list: Vec<Approval>| list.into_iter().filter(is_wanted).collect());
        Some((list, (connection, project)))
    }))
}

/// Calls `tell` once for each request, until the server stops.
pub(crate) async fn announce(
    home: &Home,
    project: Option<ProjectName>,
    tell: impl Fn(&Approval) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut lists = std::pin::pin!(lists(home, project).await?);
    let mut told = HashSet::new();
    while let Some(list) = lists.next().await.transpose()? {
        list.iter().filter(|request| !told.contains(&request.id)).try_for_each(&tell)?;
        told = list.into_iter().map(|request| request.id).collect();
    }
    Ok(())
}

/// Asks about each request until the terminal's input ends.
pub(crate) async fn converse(
    home: &Home,
    project: Option<ProjectName>,
    mut typed: mpsc::Receiver<String>,
) -> anyhow::Result<()> {
    let mut lists = std::pin::pin!(lists(home, project).await?);
    let mut list = Vec::<Approval>::new();
    let mut shown = None::<Approval>;
    let mut answered = HashSet::new();
    let mut put_off = HashSet::<String>::new();
    loop {
        // A request stays on show until it is answered, so that an answer never lands on another than was read.
        if let Some(gone) = shown.take_if(|shown| list.iter().all(|request| request.id != shown.id)) {
            say(format_args!("\nRequest {} was answered elsewhere, or has ended.", gone.id))?;
        }
        put_off.retain(|id| list.iter().any(|request| request.id == *id && !request.waiting));
        let open = list.iter().filter(|request| !answered.contains(&request.id) && !put_off.contains(&request.id));
        let is_deserted = |shown: &Approval| list.iter().any(|request| request.id == shown.id && !request.waiting);
        if let Some(deserted) = shown.as_mut().filter(|shown| shown.waiting && is_deserted(shown)) {
            deserted.waiting = false;
            write(format_args!("\n{DESERTED}\n{}", question(deserted)))?;
        }
        if shown.is_none()
            && let Some(next) = open.min_by_key(|request| !request.waiting)
        {
            discard_typed();
            while typed.try_recv().is_ok() {}
            write(format_args!("\n{}\n{}", show(next), question(next)))?;
            shown = Some(next.clone());
        }
        tokio::select! {
            Some(latest) = lists.next() => {
                list = latest?;
                answered.retain(|id| list.iter().any(|request| request.id == *id));
            }
            line = typed.recv() => {
                let Some(line) = line else { return Ok(()) };
                let Some(request) = shown.take() else { continue };
                if !request.waiting && line.trim().is_empty() {
                    put_off.insert(request.id);
                    continue;
                }
                let Some(answer) = read_answer(&line, request.widest) else {
                    write(question(&request))?;
                    shown = Some(request);
                    continue;
                };
                match client::ask::<Approval>(home, Order::Answer { id: request.id.clone(), answer: answer.clone() }).await {
                    Ok(request) => say(request.confirmation(&answer))?,
                    Err(error) => say(error)?,
                }
                answered.insert(request.id);
            }
        }
    }
}

/// In `serve`. Without a terminal only a notice is logged, since arguments may hold a password.
pub(crate) async fn prompt_in_terminal(home: Home, typed: Option<mpsc::Receiver<String>>) {
    if let Some(typed) = typed {
        let _ = converse(&home, None, typed).await;
    }
    let notice = |Approval { id, agent, tool, .. }: &Approval| {
        tracing::info!("Request {id}: {agent} wants to call {tool}. See it with `guichet approvals list`.");
        Ok(())
    };
    let _ = announce(&home, None, notice).await;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clear_answer_is_taken() {
        let deny = |reason: Option<&str>| Some(Answer::Deny { reason: reason.map(str::to_owned) });
        let cases = [
            ("Y\n", Some(Answer::Allow(Scope::Once))),
            (" s\r\n", Some(Answer::Allow(Scope::Session))),
            ("n\n", deny(None)),
            ("no Use the other shop.\n", deny(Some("Use the other shop."))),
            ("a\n", None),
            ("c\n", None),
            ("always\n", None),
            ("\n", None),
            ("yes but wait\n", None),
        ];
        for (line, answer) in cases {
            assert_eq!(read_answer(line, Scope::Session), answer, "{line}");
        }
        for (line, scope) in [("c", Scope::ConfirmSends), ("always", Scope::Always), ("a", Scope::Site)] {
            assert_eq!(read_answer(line, Scope::Site), Some(Answer::Allow(scope)));
        }
    }
}
