//! Each conversation's tabs, live, and the operator's takeover.

use std::{convert::Infallible, sync::Arc};

use axum::{
    response::{
        IntoResponse,
        sse::{Event, KeepAlive, Sse},
    },
    routing::{get, post},
};
use futures::StreamExt;
use guichet_browser::{Input, ShownTab, Window};
use guichet_core::{
    conversation::{Conversation, ConversationKey},
    names::AgentName,
    text::{brief, visible},
};
use maud::{Markup, html};
use serde_json::json;

use crate::{
    Routes,
    reply::{Done, Outcome, Page},
    view::{
        code::exact,
        frame::BROWSER,
        parts::{Tone, badge, callout, empty},
        text::caller,
    },
    visit::{Address, Fields, Visit},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/browser", get(page))
        .route("/browser/screen", get(screen))
        .route("/browser/take-over", post(take_over))
        .route("/browser/hand-back", post(hand_back))
        .route("/browser/input", post(input))
        .route("/browser/command", post(async |visit, Fields(one)| input(visit, Fields(vec![one])).await))
}

async fn page(visit: Visit) -> Page {
    let mut windows = visit.parts.browser.windows().await;
    windows.retain(|window| window.conversation.project == visit.project.name);
    let chosen = match visit.key() {
        Ok(key) => windows.iter().find(|window| window.conversation == key),
        Err(_) => windows.iter().min_by_key(|window| !window.is_taken_over),
    };
    BROWSER.frame(&visit).actions(chosen.map(wheel).unwrap_or_default()).around(html! {
        @if !windows.is_empty() {
            nav #windows.chips aria-label="Conversations" {
                @for window in &windows {
                    @let is_chosen = chosen.is_some_and(|chosen| chosen.conversation == window.conversation);
                    a href=(Address::new("/browser").about(&window.conversation)) aria-current=[is_chosen.then_some("true")] {
                        (caller(&window.conversation))
                        @if let Some(profile) = &window.profile { " " (badge(Tone::Plain, html! { "profile " (profile) })) }
                        @if window.is_taken_over { " " (badge(Tone::Warning, "yours")) }
                    }
                }
            }
        }
        @match chosen {
            Some(window) => (shown(window, visit.asked("tab"))),
            None if visit.key().is_ok() => (empty("That browser is closed", "Its session has ended, or it has no page open.")),
            None => (empty("No browser is open", "When an agent opens a page, you can watch it here and take over.")),
        }
    })
}

fn wheel(window: &Window) -> Markup {
    let at = |path| Address::new(path).about(&window.conversation);
    html! {
        @if !window.is_taken_over {
            button #take-over.primary data-post=(at("/browser/take-over")) { "Take over" }
        } @else {
            button #hand-back.primary data-post=(at("/browser/hand-back")) {
                @if window.conversation.agent == AgentName::operator() { "Done" } @else { "Hand back" }
            }
        }
    }
}

fn shown(window: &Window, asked: Option<&str>) -> Markup {
    let at = |path| Address::new(path).about(&window.conversation);
    let is_driven = window.is_taken_over;
    let watched = window.tabs.iter().find(|tab| !is_driven && Some(&*tab.id) == asked);
    let chosen = watched.or(window.tabs.iter().min_by_key(|tab| !tab.is_current));
    let command = at("/browser/command").with("tab", chosen.map(|tab| &tab.id));
    let order = |address: &Address, kind: &str, label: &str, sign: &str| {
        html! { button.icon type="button" data-post=(address) name="kind" value=(kind) aria-label=(label) title=(label) { (sign) } }
    };
    html! {
        @if let Some(reason) = &window.reason {
            div #reason { (callout(Tone::Plain, html! { (window.conversation.agent) " asks: " strong { (exact(reason)) } })) }
        }
        div #window.window.driven[is_driven] {
            div.tabs {
                @for tab in &window.tabs {
                    @let (title, own) = (title_of(tab), at("/browser/command").and("tab", &tab.id));
                    @let current = chosen.is_some_and(|chosen| chosen.id == tab.id).then_some("true");
                    div.tab #{ "tab-" (tab.id) } {
                        @if is_driven {
                            button data-post=(own) name="kind" value="select" aria-current=[current] { (title) }
                            (order(&own, "close", &format!("Close {title}"), "×"))
                        } @else {
                            a href=(at("/browser").and("tab", &tab.id)) aria-current=[current] { (title) }
                        }
                    }
                }
                @if is_driven { (order(&command, "open", "New tab", "+")) }
            }
            // It names no tab, so that an address typed right after "New tab" goes to the new one.
            form #address.address method="post" data-post=(at("/browser/command")) {
                @if is_driven {
                    (order(&command, "back", "Back", "←")) (order(&command, "forward", "Forward", "→")) (order(&command, "reload", "Reload", "↻"))
                }
                input type="hidden" name="kind" value="go";
                input #url name="url" aria-label="Address" readonly[!is_driven] autocomplete="off" autocapitalize="off" spellcheck="false"
                    value=[chosen.map(|tab| &tab.url).filter(|url| *url != "about:blank")] placeholder="An address, such as example.com";
                @if chosen.is_some_and(|tab| !tab.is_listed) { (badge(Tone::Warning, "The agent cannot read this page")) }
            }
            @if let Some(tab) = chosen {
                @if let Some(fault) = &tab.fault { (callout(Tone::Bad, html! { "The page is not shown: " (visible(fault)) })) }
                @if let Some(open) = &tab.dialog { (dialog(open, is_driven.then_some(&command))) }
                div #screen data-stream=(at("/browser/screen").and("tab", &tab.id)) data-input=[is_driven.then(|| at("/browser/input").and("tab", &tab.id))] {
                    img #picture data-keep alt="The page, live" draggable="false";
                    @if is_driven {
                        textarea #keys data-keep aria-label="Keys for the page. F6 leaves it." autocomplete="off" autocapitalize="off" spellcheck="false" {}
                    }
                }
            } @else { p.none { "No tab is open." } }
        }
        div #notes aria-live="polite" {
            @for note in chosen.iter().filter(|_| is_driven).flat_map(|tab| &tab.notes) { (callout(Tone::Warning, visible(note))) }
        }
        p #hint.quiet {
            @if is_driven {
                "You have the browser, and can go anywhere. The agent waits, and nothing that you type is recorded. F6 takes the keyboard out of the page."
            } @else if window.tabs.iter().any(|tab| tab.is_touched) {
                "The agent has run a script in a tab. A takeover opens that tab afresh, so that the script cannot read your keys."
            } @else { "You are watching. Take over to use the mouse and the keyboard." }
        }
    }
}

fn title_of(tab: &ShownTab) -> String {
    brief(
        if tab.url == "about:blank" {
            "New tab"
        } else if tab.title.is_empty() {
            &tab.url
        } else {
            &tab.title
        },
        40,
    )
}

/// Without a `command`, it is the agent's to answer.
fn dialog([kind, message, proposal]: &[String; 3], command: Option<&Address>) -> Markup {
    let body = html! {
        p { "The page says: " strong { (exact(message)) } }
        @if let Some(command) = command {
            form.bar method="post" data-post=(command) {
                input type="hidden" name="kind" value="dialog";
                @if kind == "prompt" { input.wide name="text" value=(proposal) aria-label="Your answer" autocomplete="off"; }
                button.primary name="accept" value="yes" { "OK" }
                @if kind != "alert" { button { "Cancel" } }
            }
        }
    };
    html! { div #page-dialog { (callout(Tone::Plain, body)) } }
}

async fn screen(visit: Visit) -> Outcome<impl IntoResponse> {
    let screens = visit.parts.browser.screens(&visit.conversation()?, &visit.needed::<String>("tab")?)?;
    let events = screens.map(|screen| Ok::<_, Infallible>(Event::default().data(json!(screen).to_string())));
    Ok(Sse::new(visit.while_signed_in(events)).keep_alive(KeepAlive::default()))
}

async fn take_over(visit: Visit) -> Outcome<Done> {
    take(&visit, &visit.conversation()?, "").await.map(|()| Done::quietly())
}

pub(super) async fn take(visit: &Visit, conversation: &Arc<Conversation>, reason: &str) -> Outcome<()> {
    let ConversationKey { project, agent, id, .. } = &conversation.key;
    let operator_audit = visit.console.operator_audit().of(project.clone());
    let deed = visit.parts.browser.take_over(conversation, reason);
    Ok(operator_audit.record("browser_take_over", json!({"agent": agent, "conversation": id}), deed).await?)
}

async fn hand_back(visit: Visit) -> Outcome<Done> {
    let conversation = visit.conversation()?;
    let hand_back = async {
        visit.parts.browser.hand_back(&conversation);
        anyhow::Ok(())
    };
    visit
        .record(
            "browser_hand_back",
            json!({"agent": conversation.key.agent, "conversation": conversation.key.id}),
            hand_back,
        )
        .await?;
    Ok(Done::quietly())
}

async fn input(visit: Visit, Fields(inputs): Fields<Vec<Input>>) -> Outcome<Done> {
    let conversation = visit.conversation()?;
    for input in inputs {
        visit.parts.browser.drive(&conversation, visit.asked("tab"), input).await?;
    }
    Ok(Done::quietly())
}
