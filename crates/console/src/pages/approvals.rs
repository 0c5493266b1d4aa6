//! The requests that wait, of every project, and what is allowed for each session.

use axum::{
    response::Response,
    routing::{get, post},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use guichet_browser::REQUEST_TAKEOVER;
use guichet_core::{
    call::Picture,
    conversation::ConversationKey,
    flow::list_sites,
    text::{cut, visible},
};
use guichet_gate::{
    allowances::Allowance,
    approvals::{Answer, Approval, Scope},
};
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::Value;

use super::{browser::take, domains::session_rows, flows};
use crate::{
    Routes, media,
    reply::{Done, Fault, Outcome, Page},
    view::{
        code::{arguments, exact},
        frame::APPROVALS,
        parts::{Tone, callout, empty, facts, row, rows, section},
        text::{ago, caller},
    },
    visit::{Address, Fields, Visit},
};

/// One may hold megabytes, so the others wait their turn.
const MOST_SHOWN: usize = 20;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/approvals", get(page))
        .route("/approvals/picture", get(send_picture))
        .route("/approvals/answer", post(answer))
        .route("/approvals/withdraw", post(withdraw))
        .route("/approvals/flows/withdraw", post(flows::withdraw))
}

fn key_of(request: &Approval) -> ConversationKey {
    let Approval { project, agent, user, conversation, .. } = request.clone();
    ConversationKey { project, agent, user, id: conversation }
}

async fn page(visit: Visit) -> Page {
    let mut requests = visit.gate.approvals.list();
    // The request that a link names comes first.
    let linked = visit.asked("request");
    requests.sort_by_key(|request| Some(request.id.as_str()) != linked);
    let has_linked_ended = linked.is_some() && requests.first().is_some_and(|first| Some(first.id.as_str()) != linked);
    let allowed = visit.gate.approvals.allowances().into_iter().map(|allowance| allowance_row(&allowance));
    let allowed = allowed.chain(session_rows(&visit.gate.conversations())).chain(flows::rows(&visit));
    let notify = html! { button #notify hidden data-keep { "Notify me on this device" } };
    APPROVALS.frame(&visit).actions(notify).around(html! {
        div #requests {
            @if has_linked_ended { p #ended.quiet { "The request of your link no longer waits. These are others." } }
            @for request in requests.iter().take(MOST_SHOWN) { (card(&visit, request)) }
            @if requests.len() > MOST_SHOWN { p.none { (requests.len() - MOST_SHOWN) " more wait behind these." } }
            @if requests.is_empty() { (empty("Nothing is waiting", "A call that needs your approval appears here as it is made.")) }
        }
        (section("allowed", "Allowed for a session", "These go through without asking until their session ends.", rows(allowed, "Nothing.")))
    })
}

fn card(visit: &Visit, request: &Approval) -> Markup {
    let Approval { id, agent, tool, page, site, .. } = request;
    let (key, site) = (key_of(request), site.as_ref().map(ToString::to_string));
    let is_elsewhere =
        |site: &&String| page.as_ref().is_some_and(|page| !format!("{page}/").starts_with(&format!("{site}/")));
    let shown = |text: Option<&String>| text.map(|text| exact(text));
    let is_of_several = visit.projects.served().len() > 1;
    html! {
        article.card.request #{ "request-" (id) } aria-labelledby={ "title-" (id) } {
            header {
                h2 #{ "title-" (id) } { (agent) span.quiet { " wants to call " } code { (exact(tool)) } }
                span.quiet { (ago(request.time)) }
            }
            (flows::explanation(&request.explanation))
            div.beside {
                div {
                    (facts([
                        ("Target", request.target.as_ref().map(|target| html! { strong { (exact(target)) } })),
                        ("On", shown(page.as_ref().or(site.as_ref()))),
                        ("In a frame of", shown(site.as_ref().filter(is_elsewhere))),
                        ("May reach", request.explanation.sites.as_deref().map(|sites| exact(&list_sites(sites)))),
                        ("From", Some(html! { a href=(Address::new("/conversations/one").about(&key)) { (caller(&key)) } })),
                        ("Project", is_of_several.then(|| exact(key.project.as_str()))),
                    ]))
                    h3 { "Arguments" }
                    (arguments(tool, &request.arguments))
                }
                @if let Some(picture) = visit.gate.approvals.picture(id) { (figure(id, &picture)) }
            }
            @if let Some(warning) = &request.warning { (callout(Tone::Warning, visible(warning))) }
            (choices(request, site.as_deref()))
            @if let Some(flow) = request.explanation.session_flow.as_ref().filter(|_| request.widest > Scope::Once) {
                p.quiet { "An answer for the session allows " (visible(flow)) "." }
            }
            @if !request.waiting && request.tool != REQUEST_TAKEOVER { p.quiet { "The agent has stopped waiting. Your answer is kept five minutes for its retry." } }
        }
    }
}

fn figure(id: &str, Picture { size: [width, height], targets, .. }: &Picture) -> Markup {
    let label = if targets.is_empty() { "The page" } else { "The page, with the target outlined" };
    html! {
        button.picture type="button" data-enlarges aria-label={ (label) ". Enlarge it." } {
            svg viewBox={ "0 0 " (width) " " (height) } aria-hidden="true" {
                image href=(Address::new("/approvals/picture").and("id", id)) width=(width) height=(height) {}
                @for [x, y, width, height] in targets {
                    @for class in ["halo", "outline"] { rect class=(class) x=(x - 6) y=(y - 6) width=(width + 12) height=(height + 12) rx="6" {} }
                }
            }
        }
    }
}

fn choices(request: &Approval, site: Option<&str>) -> Markup {
    let address = Address::new("/approvals/answer").and("id", &request.id);
    let once = match request.widest {
        _ if request.tool == REQUEST_TAKEOVER => "Take over",
        Scope::Once if request.tool == "domain_request" => "Allow for this session",
        _ => "Allow once",
    };
    html! {
        fieldset.choices aria-label="Your answer" {
            form.actions method="post" data-post=(address) {
                button.primary name="allow" value="once" { (once) }
                @if request.widest >= Scope::Session {
                    button name="allow" value="session" title={ (visible(&request.tool)) " with any arguments" @if site.is_some() { ", on this site" } } {
                        "Allow for this session"
                    }
                }
                @if let (Scope::Site, Some(site)) = (request.widest, site) {
                    button name="allow" value="site" title={ "Clicks, typing and the like on " (site) ", until the session ends" } {
                        "Allow all ordinary actions on this site"
                    }
                }
            }
            form.bar method="post" data-post=(address) {
                input.wide name="reason" maxlength="2000" autocomplete="off" placeholder="Reason (optional)" aria-label="Reason for the agent";
                button.danger { "Deny" }
            }
        }
    }
}

fn allowance_row(Allowance { id, time, conversation, site, tool, .. }: &Allowance) -> Markup {
    let name = html! {
        @match tool { Some(tool) => code { (visible(tool)) }, None => "All ordinary actions" }
        @if let Some(site) = site { " on " (site) }
    };
    let take_back = html! { button data-post=(Address::new("/approvals/withdraw").and("id", id)) { "Take back" } };
    row(id, name, html! { (caller(&conversation.key)) " · " (ago(*time)) }, take_back)
}

async fn send_picture(visit: Visit) -> Outcome<Response> {
    let picture = visit.gate.approvals.picture(&visit.needed::<String>("id")?);
    let bytes = BASE64_STANDARD.decode(&picture.ok_or_else(|| Fault::not_found("That request has ended."))?.jpeg)?;
    Ok(media::send("page.jpg", &bytes, bytes.clone()))
}

#[derive(Deserialize)]
struct Choice {
    /// Without it, the call is denied.
    allow: Option<Scope>,
    #[serde(default)]
    reason: String,
}

async fn answer(visit: Visit, Fields(Choice { allow, reason }): Fields<Choice>) -> Outcome<Done> {
    let reason = Some(cut(reason.trim(), 2000).to_owned()).filter(|reason| !reason.is_empty());
    let answer = allow.map_or(Answer::Deny { reason }, Answer::Allow);
    let request = visit.console.ledger().answer(&visit.gate, &visit.needed::<String>("id")?, answer.clone()).await?;
    if allow.is_none() || request.tool != REQUEST_TAKEOVER {
        return Ok(Done::saying(request.confirmation(&answer)));
    }
    // The operator is here now, and would not be at the agent's retry.
    if let Some(conversation) = visit.gate.approvals.spend_late_answer(&request.id) {
        take(&visit, &conversation, request.arguments.get("reason").and_then(Value::as_str).unwrap_or_default())
            .await?;
    }
    Ok(Done::quietly().go(Address::new("/browser").about(&key_of(&request))))
}

async fn withdraw(visit: Visit) -> Outcome<Done> {
    visit.console.ledger().withdraw(&visit.gate, &visit.needed::<String>("id")?).await?;
    Ok(Done::saying("Taken back. Such calls ask again."))
}
