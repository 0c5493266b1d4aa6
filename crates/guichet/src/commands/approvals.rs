//! `guichet approvals`.

use guichet_gate::approvals::{Answer, Approval, Scope};
use guichet_operator::Home;
use guichet_os::terminal::typed_lines;

use super::Place;
use crate::{
    cli::Approvals,
    control::{Order, client},
    prompt,
    terminal::{note, say, say_json},
};

pub(super) async fn run(place: &Place, command: Approvals) -> anyhow::Result<()> {
    let (id, answer) = match command {
        Approvals::List(listing) => return list(place, listing.json).await,
        Approvals::Watch { json } => return watch(place, json).await,
        Approvals::Allow { id, always: true, .. } => (id, Answer::Allow(Scope::Always)),
        Approvals::Allow { id, confirm_sends: true, .. } => (id, Answer::Allow(Scope::ConfirmSends)),
        Approvals::Allow { id, site: true, .. } => (id, Answer::Allow(Scope::Site)),
        Approvals::Allow { id, session: true, .. } => (id, Answer::Allow(Scope::Session)),
        Approvals::Allow { id, .. } => (id, Answer::Allow(Scope::Once)),
        Approvals::Deny { id, reason } => (id, Answer::Deny { reason }),
    };
    let mut others = powershells(place).await.into_iter();
    let holder = others.find(|(_, requests)| requests.iter().any(|it| it.id.eq_ignore_ascii_case(id.trim())));
    let home = holder.map_or_else(|| place.home.clone(), |(home, _)| home);
    let request: Approval = client::ask(&home, Order::Answer { id, answer: answer.clone() }).await?;
    Ok(say(request.confirmation(&answer))?)
}

/// Each `guichet powershell` that runs, with its requests.
async fn powershells(place: &Place) -> Vec<(Home, Vec<Approval>)> {
    let mut running = Vec::new();
    for home in place.home.of_every_powershell() {
        running.extend(client::ask(&home, Order::Approvals).await.ok().map(|requests| (home, requests)));
    }
    running
}

async fn list(place: &Place, is_json: bool) -> anyhow::Result<()> {
    let others = powershells(place).await;
    let mut requests = Vec::<Approval>::new();
    if others.is_empty() || client::status(&place.home).await.is_some() {
        let project = place.served_name().await?;
        requests = client::ask(&place.home, Order::Approvals).await?;
        requests.retain(|request| project.as_ref().is_none_or(|project| request.project == *project));
    }
    requests.extend(others.into_iter().flat_map(|(_, requests)| requests));
    if is_json {
        return say_json(&requests);
    }
    requests.iter().try_for_each(|request| say(format_args!("{}\n", prompt::show(request))))?;
    if requests.iter().any(|request| request.widest == Scope::Site && request.explanation.session_flow.is_none()) {
        say(
            "For a page action, `--site --confirm-sends` lets the agent click and type there, and asks about what is sent.",
        )?;
    }
    Ok(say(if requests.is_empty() {
        "No call is waiting for approval."
    } else {
        "Answer with `guichet approvals allow ID [--session]` or `guichet approvals deny ID`."
    })?)
}

async fn watch(place: &Place, is_json: bool) -> anyhow::Result<()> {
    let (home, project) = match (client::status(&place.home).await, powershells(place).await.pop()) {
        (None, Some((home, _))) => (home, None),
        _ => (place.home.clone(), place.served_name().await?),
    };
    if is_json {
        return prompt::announce(&home, project, |request| Ok(say(serde_json::to_string(request)?)?)).await;
    }
    note("Waiting for requests. Ctrl-C stops watching.");
    match typed_lines() {
        Some(typed) => prompt::converse(&home, project, typed).await,
        None => prompt::announce(&home, project, |request| Ok(say(format_args!("{}\n", prompt::show(request)))?)).await,
    }
}
