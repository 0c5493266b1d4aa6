//! The requests that wait, of every project, and what is allowed for each session.

use axum::{
    response::Response,
    routing::{get, post},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use guichet_admin::{
    approvals::{self, AllowanceSummary, ApprovalAnswer, ApprovalRequest, ApprovalScope},
    browser, sessions,
};
use guichet_core::{
    names::{DOMAIN_REQUEST, REQUEST_TAKEOVER},
    policy::flow::list_sites,
    settings::rule::Decision,
    spec::SEND_REQUEST,
    text::{cut, visible},
    tool::call::Picture,
};
use maud::{Markup, html};
use serde::Deserialize;

use super::{Routes, domains::session_domain_row, flows};
use crate::{
    context::{JsonForm, PageContext},
    download,
    href::Href,
    reply::{ActionReply, ActionResult, ConsoleError, ConsoleResult, PageResult},
    view::{
        code::{argument_list, verbatim},
        layout::APPROVALS,
        text::{ago, caller},
        widgets::{Tone, callout, empty_state, facts, row, rows, section},
    },
};

/// A request may hold megabytes, so the others wait their turn.
const MAX_SHOWN_REQUESTS: usize = 20;
const MAX_REASON_CHARS: usize = 2000;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/approvals", get(approvals_page))
        .route("/approvals/picture", get(send_picture))
        .route("/approvals/answer", post(answer))
        .route("/approvals/withdraw", post(withdraw_allowance))
        .route("/approvals/rules/remove", post(remove_rule))
}

async fn approvals_page(context: PageContext) -> PageResult {
    let admin = context.runtime_admin();
    let mut allowed = Vec::from_iter(approvals::allowances(admin).iter().map(allowance_row));
    allowed.extend(sessions::allowed_domains(admin).iter().map(session_domain_row));
    allowed.extend(sessions::approved_flows(admin).iter().map(flows::flow_row));
    let about_sessions = "These go through without asking until their session ends.";
    let about_rules = "The confirm_sends rules of guichet.toml. The agent clicks and types freely there, and you \
        confirm what is sent.";
    let notify = html! { button #notify hidden data-keep { "Notify me on this device" } };
    APPROVALS.page(&context).actions(notify).render(html! {
        div #requests { (waiting_requests(&context)) }
        (section("allowed", "Allowed for a session", about_sessions, rows(allowed, "Nothing.")))
        (section("always", "Always allowed", about_rules, rows(rule_rows(&context), "Nothing.")))
    })
}

/// The request that a link names comes first.
fn waiting_requests(context: &PageContext) -> Markup {
    let mut requests = approvals::list(context.runtime_admin());
    let linked = context.param("request");
    requests.sort_by_key(|request| Some(request.id.as_str()) != linked);
    let has_linked_ended = linked.is_some() && requests.first().is_some_and(|first| Some(first.id.as_str()) != linked);
    html! {
        @if has_linked_ended { p #ended.quiet { "The request of your link no longer waits. These are others." } }
        @for request in requests.iter().take(MAX_SHOWN_REQUESTS) { (request_card(context, request)) }
        @if requests.len() > MAX_SHOWN_REQUESTS {
            p.none { (requests.len() - MAX_SHOWN_REQUESTS) " more wait behind these." }
        }
        @if requests.is_empty() {
            (empty_state("Nothing is waiting", "A call that needs your approval appears here as it is made."))
        }
    }
}

fn request_card(context: &PageContext, request: &ApprovalRequest) -> Markup {
    let ApprovalRequest { id, agent, tool, .. } = request;
    let site = request.site.as_ref().map(ToString::to_string);
    html! {
        article.card.request #{ "request-" (id) } aria-labelledby={ "title-" (id) } {
            header {
                h2 #{ "title-" (id) } {
                    @if tool == SEND_REQUEST { (agent) span.quiet { " has a page that wants to send a request" } }
                    @else { (agent) span.quiet { " wants to call " } code { (verbatim(tool)) } }
                }
                span.quiet { (ago(request.time)) }
            }
            (flows::explanation(&request.explanation))
            div.beside {
                div {
                    (request_facts(context, request, site.as_deref()))
                    h3 { "Arguments" }
                    (argument_list(tool, &request.arguments))
                }
                @if let Some(picture) = approvals::picture(context.runtime_admin(), id) { (page_picture(id, &picture)) }
            }
            @if let Some(warning) = &request.warning { (callout(Tone::Warning, visible(warning))) }
            (answer_buttons(request, site.as_deref()))
            @if request.widest > ApprovalScope::Once {
                @if let Some(flow) = &request.explanation.session_flow {
                    p.quiet { "An answer for the session allows " (visible(flow)) "." }
                }
            }
            @if !request.waiting && tool != REQUEST_TAKEOVER && tool != DOMAIN_REQUEST {
                p.quiet { "The agent has stopped waiting. Your answer is kept five minutes for its retry." }
            }
        }
    }
}

fn request_facts(context: &PageContext, request: &ApprovalRequest, site: Option<&str>) -> Markup {
    let key = request.conversation_key();
    let page = request.page.as_deref();
    let frame_site = site.filter(|site| page.is_some_and(|page| !format!("{page}/").starts_with(&format!("{site}/"))));
    let has_several_projects = context.runtime_admin().projects().len() > 1;
    let strong = |text: &String| html! { strong { (verbatim(text)) } };
    let conversation = html! { a href=(Href::new("/conversations/one").for_conversation(&key)) { (caller(&key)) } };
    facts([
        ("Target", request.target.as_ref().map(strong)),
        ("Operation", request.operation.as_ref().map(strong)),
        ("On", page.or(site).map(verbatim)),
        ("In a frame of", frame_site.map(verbatim)),
        ("May reach", request.explanation.sites.as_deref().map(|sites| verbatim(&list_sites(sites)))),
        ("From", Some(conversation)),
        ("Project", if has_several_projects { Some(verbatim(key.project.as_str())) } else { None }),
    ])
}

fn page_picture(id: &str, Picture { size: [width, height], targets, .. }: &Picture) -> Markup {
    let label = if targets.is_empty() { "The page" } else { "The page, with the target outlined" };
    html! {
        button.picture type="button" data-enlarges aria-label={ (label) ". Enlarge it." } {
            svg viewBox={ "0 0 " (width) " " (height) } aria-hidden="true" {
                image href=(Href::new("/approvals/picture").with("id", id)) width=(width) height=(height) {}
                @for [x, y, width, height] in targets {
                    @for class in ["halo", "outline"] {
                        rect class=(class) x=(x - 6) y=(y - 6) width=(width + 12) height=(height + 12) rx="6" {}
                    }
                }
            }
        }
    }
}

fn answer_buttons(request: &ApprovalRequest, site: Option<&str>) -> Markup {
    let href = Href::new("/approvals/answer").with("id", &request.id);
    html! {
        fieldset.choices aria-label="Your answer" {
            form.actions method="post" data-post=(href) { (allow_buttons(request, site)) }
            form.bar method="post" data-post=(href) {
                input.wide name="reason" maxlength=(MAX_REASON_CHARS) autocomplete="off"
                    placeholder="Reason (optional)" aria-label="Reason for the agent";
                button.danger { "Deny" }
            }
        }
    }
}

fn allow_buttons(request: &ApprovalRequest, site: Option<&str>) -> Markup {
    let once = match request.widest {
        _ if request.tool == REQUEST_TAKEOVER => "Take over",
        _ if request.tool == SEND_REQUEST => "Send it",
        ApprovalScope::Once if request.tool == DOMAIN_REQUEST => "Allow for this session",
        _ => "Allow once",
    };
    let whole_site = if request.widest == ApprovalScope::Site { site } else { None };
    // A wider answer would also let private data follow, so that is never the suggested one.
    let suggests_the_site = whole_site.is_some() && request.explanation.session_flow.is_none();
    html! {
        @if let Some(site) = whole_site {
            button.primary[suggests_the_site] name="allow" value="confirm_sends" title={
                "Clicks, typing and the like on " (site)
                ", until the session ends. Each form, POST, PUT, PATCH and DELETE waits for you."
            } { "Allow this site, and confirm what is sent" }
        }
        button.primary[!suggests_the_site] name="allow" value="once" { (once) }
        @if request.operation.is_some() {
            button name="allow" value="session" title="This method, path and GraphQL operation, with any fields" {
                "Allow this operation for the session"
            }
        } @else if request.widest >= ApprovalScope::Session {
            button name="allow" value="session" title={
                (visible(&request.tool)) " with any arguments" @if site.is_some() { ", on this site" }
            } { "Allow for this session" }
        }
        @if let Some(site) = whole_site {
            button name="allow" value="always" title={
                "Writes a rule: clicks, typing and the like on " (site) " never ask, and you confirm what is sent"
            } { "Always on this site" }
            button name="allow" value="site" title={
                "Clicks, typing and the like on " (site) ", and whatever they send, until the session ends"
            } { "Allow all ordinary actions on this site" }
        }
    }
}

fn allowance_row(
    AllowanceSummary { id, time, conversation, site, tool, scope, operation }: &AllowanceSummary,
) -> Markup {
    let name = html! {
        @match operation.as_ref().or(tool.as_ref()) {
            Some(allowed) => code { (visible(allowed)) },
            None if *scope == ApprovalScope::ConfirmSends => "Ordinary actions, with sends confirmed,",
            None => "All ordinary actions",
        }
        @if let Some(site) = site { " on " (site) }
    };
    let take_back = html! { button data-post=(Href::new("/approvals/withdraw").with("id", id)) { "Take back" } };
    row(id, name, html! { (caller(conversation)) " · " (ago(*time)) }, take_back)
}

/// Lists the `confirm_sends` rules of every project.
fn rule_rows(context: &PageContext) -> Vec<Markup> {
    let projects = context.runtime_admin().projects();
    let mut rule_rows = Vec::new();
    for project in &projects {
        for rule in project.settings.rules.iter().filter(|rule| rule.decision == Decision::ConfirmSends) {
            let href = Href::new("/approvals/rules/remove").with("project", &project.name).with("rule", rule);
            let site = rule.site.as_ref().map_or_else(|| "Every site".to_owned(), ToString::to_string);
            let details = html! {
                @match &rule.agent { Some(agent) => (visible(agent)), None => "every agent" }
                @if rule.tool != "*" || !rule.args.is_empty() { " · " (visible(&rule.to_string())) }
                @if projects.len() > 1 { " · " (project.name) }
            };
            let remove = html! { button data-post=(href) aria-label={ "Remove the rule for " (site) } { "Remove" } };
            rule_rows.push(row(href.to_string(), site, details, remove));
        }
    }
    rule_rows
}

async fn remove_rule(context: PageContext) -> ActionResult {
    approvals::remove_always_rule(context.project_admin(), &context.required::<String>("rule")?).await?;
    Ok(context.reload_and_say("Removed the rule. Page actions there ask again.").await)
}

async fn send_picture(context: PageContext) -> ConsoleResult<Response> {
    let picture = approvals::picture(context.runtime_admin(), &context.required::<String>("id")?);
    let picture = picture.ok_or_else(|| ConsoleError::not_found("That request has ended."))?;
    let bytes = BASE64_STANDARD.decode(&picture.jpeg)?;
    Ok(download::attachment("page.jpg", &bytes, bytes.clone()))
}

#[derive(Deserialize)]
struct AnswerForm {
    /// Without a scope, the call is denied.
    allow: Option<ApprovalScope>,
    #[serde(default)]
    reason: String,
}

impl AnswerForm {
    fn into_answer(self) -> ApprovalAnswer {
        match (self.allow, cut(self.reason.trim(), MAX_REASON_CHARS)) {
            (Some(scope), _) => ApprovalAnswer::Allow(scope),
            (None, "") => ApprovalAnswer::Deny { reason: None },
            (None, reason) => ApprovalAnswer::Deny { reason: Some(reason.to_owned()) },
        }
    }
}

async fn answer(context: PageContext, JsonForm(form): JsonForm<AnswerForm>) -> ActionResult {
    let answer = form.into_answer();
    let request =
        approvals::answer(context.runtime_admin(), &context.required::<String>("id")?, answer.clone()).await?;
    let allows_takeover = request.tool == REQUEST_TAKEOVER && matches!(answer, ApprovalAnswer::Allow(_));
    if !allows_takeover {
        return Ok(ActionReply::message(request.confirmation(&answer)));
    }
    browser::take_over_if_answered_late(context.runtime_admin(), &request).await?;
    Ok(ActionReply::silent().then_go_to(Href::new("/browser").for_conversation(&request.conversation_key())))
}

async fn withdraw_allowance(context: PageContext) -> ActionResult {
    let is_covered = approvals::withdraw_allowance(context.runtime_admin(), &context.required::<String>("id")?).await?;
    let remark = if is_covered { " Another answer in this list still allows actions on that site." } else { "" };
    Ok(ActionReply::message(format!("Taken back.{remark}")))
}
