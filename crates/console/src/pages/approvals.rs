//! The requests that wait, of every project, and what is allowed for each session.

use axum::{
    response::Response,
    routing::{get, post},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use guichet_browser::REQUEST_TAKEOVER;
use guichet_core::{
    conversation::ConversationKey,
    policy::flow::list_sites,
    settings::rule::Decision,
    spec::SEND_REQUEST,
    text::{cut, visible},
    tool::call::Picture,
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
const MAX_SHOWN_REQUESTS: usize = 20;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/approvals", get(page))
        .route("/approvals/picture", get(send_picture))
        .route("/approvals/answer", post(answer))
        .route("/approvals/withdraw", post(withdraw))
        .route("/approvals/flows/withdraw", post(flows::withdraw))
        .route("/approvals/rules/remove", post(remove_rule))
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
            @for request in requests.iter().take(MAX_SHOWN_REQUESTS) { (card(&visit, request)) }
            @if requests.len() > MAX_SHOWN_REQUESTS { p.none { (requests.len() - MAX_SHOWN_REQUESTS) " more wait behind these." } }
            @if requests.is_empty() { (empty("Nothing is waiting", "A call that needs your approval appears here as it is made.")) }
        }
        (section("allowed", "Allowed for a session", "These go through without asking until their session ends.", rows(allowed, "Nothing.")))
        (section("always", "Always allowed", "The confirm_sends rules of guichet.toml. The agent clicks and types freely there, and you confirm what is sent.", rows(rule_rows(&visit), "Nothing.")))
    })
}

fn card(visit: &Visit, request: &Approval) -> Markup {
    let Approval { id, agent, tool, page, site, .. } = request;
    let key = key_of(request);
    let site = site.as_ref().map(ToString::to_string);
    let is_elsewhere =
        |site: &&String| page.as_ref().is_some_and(|page| !format!("{page}/").starts_with(&format!("{site}/")));
    let shown = |text: Option<&String>| text.map(|text| exact(text));
    let is_of_several = visit.projects.served().len() > 1;
    html! {
        article.card.request #{ "request-" (id) } aria-labelledby={ "title-" (id) } {
            header {
                h2 #{ "title-" (id) } {
                    @if tool == SEND_REQUEST { (agent) span.quiet { " has a page that wants to send a request" } }
                    @else { (agent) span.quiet { " wants to call " } code { (exact(tool)) } }
                }
                span.quiet { (ago(request.time)) }
            }
            (flows::explanation(&request.explanation))
            div.beside {
                div {
                    (facts([
                        ("Target", request.target.as_ref().map(|target| html! { strong { (exact(target)) } })),
                        ("Operation", request.operation.as_ref().map(|operation| html! { strong { (exact(operation)) } })),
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
        _ if request.tool == SEND_REQUEST => "Send it",
        Scope::Once if request.tool == "domain_request" => "Allow for this session",
        _ => "Allow once",
    };
    let whole_site = if request.widest == Scope::Site { site } else { None };
    // A wider answer would also let private data follow, so that is never the suggested one.
    let suggests_the_site = whole_site.is_some() && request.explanation.session_flow.is_none();
    html! {
        fieldset.choices aria-label="Your answer" {
            form.actions method="post" data-post=(address) {
                @if let Some(site) = whole_site {
                    button.primary[suggests_the_site] name="allow" value="confirm_sends" title={ "Clicks, typing and the like on " (site) ", until the session ends. Each form, POST, PUT, PATCH and DELETE waits for you." } {
                        "Allow this site, and confirm what is sent"
                    }
                }
                button.primary[!suggests_the_site] name="allow" value="once" { (once) }
                @if request.operation.is_some() {
                    button name="allow" value="session" title="This method, path and GraphQL operation, with any fields" { "Allow this operation for the session" }
                } @else if request.widest >= Scope::Session {
                    button name="allow" value="session" title={ (visible(&request.tool)) " with any arguments" @if site.is_some() { ", on this site" } } {
                        "Allow for this session"
                    }
                }
                @if let Some(site) = whole_site {
                    button name="allow" value="always" title={ "Writes a rule: clicks, typing and the like on " (site) " never ask, and you confirm what is sent" } {
                        "Always on this site"
                    }
                    button name="allow" value="site" title={ "Clicks, typing and the like on " (site) ", and whatever they send, until the session ends" } {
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

fn allowance_row(Allowance { id, time, conversation, site, tool, scope, operation, .. }: &Allowance) -> Markup {
    let name = html! {
        @match operation.as_ref().or(tool.as_ref()) {
            Some(allowed) => code { (visible(allowed)) },
            None if *scope == Scope::ConfirmSends => "Ordinary actions, with sends confirmed,",
            None => "All ordinary actions",
        }
        @if let Some(site) = site { " on " (site) }
    };
    let take_back = html! { button data-post=(Address::new("/approvals/withdraw").and("id", id)) { "Take back" } };
    row(id, name, html! { (caller(&conversation.key)) " · " (ago(*time)) }, take_back)
}

/// The `confirm_sends` rules of every project.
fn rule_rows(visit: &Visit) -> Vec<Markup> {
    let projects = Vec::from_iter(visit.projects.receivers().iter().map(|project| project.borrow().clone()));
    let mut all = Vec::new();
    for project in &projects {
        for rule in project.settings.rules.iter().filter(|rule| rule.decision == Decision::ConfirmSends) {
            let address = Address::new("/approvals/rules/remove").and("project", &project.name).and("rule", rule);
            let site = rule.site.as_ref().map_or_else(|| "Every site".to_owned(), ToString::to_string);
            let about = html! {
                @match &rule.agent { Some(agent) => (visible(agent)), None => "every agent" }
                @if rule.tool != "*" || !rule.args.is_empty() { " · " (visible(&rule.to_string())) }
                @if projects.len() > 1 { " · " (project.name) }
            };
            let remove = html! { button data-post=(address) aria-label={ "Remove the rule for " (site) } { "Remove" } };
            all.push(row(address.to_string(), site, about, remove));
        }
    }
    all
}

async fn remove_rule(visit: Visit) -> Outcome<Done> {
    visit.operator().remove_confirm_sends_rule(&visit.needed::<String>("rule")?).await?;
    visit.applied("Removed the rule. Page actions there ask again.").await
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
    let request = visit.answer(&visit.console.operator_audit(), &visit.needed::<String>("id")?, answer.clone()).await?;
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
    visit.console.operator_audit().withdraw(&visit.gate, &visit.needed::<String>("id")?).await?;
    Ok(Done::saying("Taken back. Such calls ask again."))
}
