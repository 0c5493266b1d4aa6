//! Each conversation's tabs, live, and the operator's takeover.

use std::convert::Infallible;

use axum::{
    Json,
    extract::DefaultBodyLimit,
    response::{
        IntoResponse,
        sse::{Event, KeepAlive, Sse},
    },
    routing::{get, post},
};
use futures::StreamExt;
use guichet_admin::browser::{self, BrowserView, OperatorInput, TabView};
use guichet_core::{
    names::AgentName,
    text::{brief, visible},
};
use maud::{Markup, html};
use serde_json::{Value, json};

use super::Routes;
use crate::{
    context::{JsonForm, PageContext},
    href::Href,
    reply::{ActionReply, ActionResult, ConsoleResult, PageResult},
    view::{
        code::verbatim,
        layout::BROWSER,
        text::caller,
        widgets::{Tone, aria_current, badge, callout, empty_state},
    },
};

const BLANK_PAGE: &str = "about:blank";
const MAX_TAB_TITLE_CHARS: usize = 40;
/// The files that the operator gives a page come in base64, so they may have 24 MiB together.
const MAX_INPUT_BYTES: usize = 33 << 20;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/browser", get(browser_page))
        .route("/browser/screen", get(stream_screen))
        .route("/browser/take-over", post(take_over))
        .route("/browser/hand-back", post(hand_back))
        .route("/browser/clipboard", post(read_clipboard))
        .route("/browser/input", post(send_inputs).layer(DefaultBodyLimit::max(MAX_INPUT_BYTES)))
        .route("/browser/command", post(send_command))
}

/// Shows the conversation that the query names, or else one that the operator has taken over, or else the first.
async fn browser_page(context: PageContext) -> PageResult {
    let windows = browser::windows(context.runtime_admin(), &context.project.name).await;
    let named = context.conversation_key().ok();
    let chosen = match &named {
        Some(key) => windows.iter().find(|window| window.conversation == *key),
        None => windows.iter().min_by_key(|window| !window.is_taken_over),
    };
    BROWSER.page(&context).actions(chosen.map(takeover_button).unwrap_or_default()).render(html! {
        @if !windows.is_empty() { (window_chooser(&windows, chosen)) }
        @match chosen {
            Some(window) => {
                (request_callout(&context, window))
                (window_view(window, context.param("tab")))
            }
            None if named.is_some() => {
                (empty_state("That browser is closed", "Its session has ended, or it has no page open."))
            }
            None => {
                (empty_state("No browser is open", "When an agent opens a page, you can watch it here and take over."))
            }
        }
    })
}

fn href_in(window: &BrowserView, path: &'static str) -> Href {
    Href::new(path).for_conversation(&window.conversation)
}

fn window_chooser(windows: &[BrowserView], chosen: Option<&BrowserView>) -> Markup {
    html! {
        nav #windows.chips aria-label="Conversations" {
            @for window in windows {
                @let is_chosen = chosen.is_some_and(|chosen| chosen.conversation == window.conversation);
                a href=(href_in(window, "/browser")) aria-current=[aria_current(is_chosen)] {
                    (caller(&window.conversation))
                    @if let Some(profile) = &window.profile { " " (badge(Tone::Plain, html! { "profile " (profile) })) }
                    @if window.is_taken_over { " " (badge(Tone::Warning, "yours")) }
                }
            }
        }
    }
}

fn takeover_button(window: &BrowserView) -> Markup {
    html! {
        @if window.is_taken_over {
            button #hand-back.primary data-post=(href_in(window, "/browser/hand-back")) {
                @if window.conversation.agent == AgentName::operator() { "Done" } @else { "Hand back" }
            }
        } @else {
            button #take-over.primary data-post=(href_in(window, "/browser/take-over")) { "Take over" }
        }
    }
}

/// Shows why the agent wants the operator to take over, from the time that it asks.
fn request_callout(context: &PageContext, window: &BrowserView) -> Markup {
    let request = browser::takeover_request(context.runtime_admin(), &window.conversation);
    let asked = request.as_ref().map(|request| request.arguments.get("reason").and_then(Value::as_str));
    let reason = asked.map(|reason| reason.unwrap_or("Please take over.")).or(window.reason.as_deref());
    html! {
        @if let Some(reason) = reason {
            @let request = html! { (window.conversation.agent) " asks: " strong { (verbatim(reason)) } };
            div #reason { (callout(Tone::Plain, request)) }
        }
    }
}

/// An operator who only watches can look at any tab. One who has taken over sees the current one.
fn window_view(window: &BrowserView, watched_tab: Option<&str>) -> Markup {
    let watched = window.tabs.iter().find(|tab| !window.is_taken_over && Some(&*tab.id) == watched_tab);
    let tab = watched.or(window.tabs.iter().min_by_key(|tab| !tab.is_current));
    let command = href_in(window, "/browser/command").with_optional("tab", tab.map(|tab| &tab.id));
    html! {
        p #hint.quiet { (hint(window)) }
        div #window.window.driven[window.is_taken_over] {
            (tab_strip(window, tab, &command))
            (address_bar(window, tab, &command))
            @if let Some(tab) = tab.filter(|_| window.is_taken_over) { (page_controls(window, tab, &command)) }
            @if let Some(tab) = tab { (screen(window, tab, &command)) } @else { p.none { "No tab is open." } }
        }
        div #notes aria-live="polite" {
            @if window.is_taken_over {
                @for note in tab.iter().flat_map(|tab| &tab.notes) { (callout(Tone::Warning, visible(note))) }
            }
        }
    }
}

fn command_button(href: &Href, kind: &str, label: &str, symbol: &str) -> Markup {
    html! {
        button.icon type="button" data-post=(href) name="kind" value=(kind) aria-label=(label) title=(label) {
            (symbol)
        }
    }
}

fn tab_strip(window: &BrowserView, chosen: Option<&TabView>, command: &Href) -> Markup {
    html! {
        div.tabs {
            @for tab in &window.tabs {
                @let title = tab_title(tab);
                @let current = aria_current(chosen.is_some_and(|chosen| chosen.id == tab.id));
                div.tab #{ "tab-" (tab.id) } {
                    @if window.is_taken_over {
                        @let tab_command = href_in(window, "/browser/command").with("tab", &tab.id);
                        button data-post=(tab_command) name="kind" value="select" aria-current=[current] { (title) }
                        (command_button(&tab_command, "close", &format!("Close {title}"), "×"))
                    } @else {
                        a href=(href_in(window, "/browser").with("tab", &tab.id)) aria-current=[current] { (title) }
                    }
                }
            }
            @if window.is_taken_over { (command_button(command, "open", "New tab", "+")) }
        }
    }
}

/// The form names no tab, so that an address typed right after "New tab" goes to the new one.
fn address_bar(window: &BrowserView, tab: Option<&TabView>, command: &Href) -> Markup {
    let url = tab.map(|tab| &tab.url).filter(|url| *url != BLANK_PAGE);
    html! {
        form #address.address method="post" data-post=(href_in(window, "/browser/command")) {
            @if window.is_taken_over {
                (command_button(command, "back", "Back", "←"))
                (command_button(command, "forward", "Forward", "→"))
                (command_button(command, "reload", "Reload", "↻"))
            }
            input type="hidden" name="kind" value="go";
            input #url name="url" aria-label="Address" readonly[!window.is_taken_over] autocomplete="off"
                autocapitalize="off" spellcheck="false" value=[url] placeholder="An address, such as example.com";
            @if tab.is_some_and(|tab| !tab.is_listed) { (badge(Tone::Warning, "The agent cannot read this page")) }
        }
    }
}

/// The bar keeps its height whatever it holds, so that the picture does not move under the pointer.
fn page_controls(window: &BrowserView, tab: &TabView, command: &Href) -> Markup {
    let focus = &window.focus;
    html! {
        div #controls {
            @if let Some(takes_several) = tab.file_chooser {
                label #chooser.button.primary {
                    "Choose a file for the page" input #files.unseen type="file" multiple[takes_several];
                }
            }
            @if !focus.options.is_empty() {
                @let labels = String::from_iter(focus.options.iter().map(|option| option.label.as_str()));
                select #{ "options-" (&blake3::hash(labels.as_bytes()).to_hex()[..16]) } data-options
                    aria-label="The page's list" {
                    @for option in &focus.options {
                        option selected[option.is_selected] disabled[option.is_disabled] { (visible(&option.label)) }
                    }
                }
            }
            form #paste method="post" data-post=(command) {
                input type="hidden" name="kind" value="text";
                input.masked name="text" required placeholder="Paste here" aria-label="Text for the page"
                    autocomplete="off" autocapitalize="off" spellcheck="false";
                button { "Send" }
            }
            button #copy type="button" data-selection=(focus.selection) { "Copy" }
        }
    }
}

fn screen(window: &BrowserView, tab: &TabView, command: &Href) -> Markup {
    let href = |path| href_in(window, path).with("tab", &tab.id);
    let input = if window.is_taken_over { Some(href("/browser/input")) } else { None };
    html! {
        @if let Some(fault) = &tab.fault { (callout(Tone::Bad, html! { "The page is not shown: " (visible(fault)) })) }
        @if let Some(dialog) = &tab.dialog { (page_dialog(window, dialog, command)) }
        div #screen data-stream=(href("/browser/screen")) data-input=[input]
            data-clipboard=(href("/browser/clipboard")) {
            img #picture data-keep alt="The page, live" draggable="false";
            @if window.is_taken_over {
                textarea #keys data-keep aria-label="Keys for the page. F6 leaves it." autocomplete="off"
                    autocapitalize="off" spellcheck="false" {}
            }
        }
    }
}

fn hint(window: &BrowserView) -> &'static str {
    if window.is_taken_over {
        "You have the browser, and can go anywhere. The agent waits, and nothing that you type is recorded. F6 takes \
         the keyboard out of the page."
    } else if window.tabs.iter().any(|tab| tab.is_tainted) {
        "The agent has run a script in a tab. A takeover opens that tab afresh, so that the script cannot read your \
         keys."
    } else {
        "You are watching. Take over to use the mouse and the keyboard."
    }
}

fn tab_title(tab: &TabView) -> String {
    let title = match tab.title.as_str() {
        _ if tab.url == BLANK_PAGE => "New tab",
        "" => &tab.url,
        title => title,
    };
    brief(title, MAX_TAB_TITLE_CHARS)
}

/// The dialog is the agent's to answer, unless the operator has taken over.
fn page_dialog(window: &BrowserView, [kind, message, proposal]: &[String; 3], command: &Href) -> Markup {
    let body = html! {
        p { "The page says: " strong { (verbatim(message)) } }
        @if window.is_taken_over {
            form.bar method="post" data-post=(command) {
                input type="hidden" name="kind" value="dialog";
                @if kind == "prompt" {
                    input.wide name="text" value=(proposal) aria-label="Your answer" autocomplete="off";
                }
                button.primary name="accept" value="yes" { "OK" }
                @if kind != "alert" { button { "Cancel" } }
            }
        }
    };
    html! { div #page-dialog { (callout(Tone::Plain, body)) } }
}

async fn stream_screen(context: PageContext) -> ConsoleResult<impl IntoResponse> {
    let key = context.conversation_key()?;
    let screens = browser::watch_tab(context.runtime_admin(), &key, &context.required::<String>("tab")?)?;
    let events = screens.map(|screen| Ok::<_, Infallible>(Event::default().data(json!(screen).to_string())));
    Ok(Sse::new(context.while_signed_in(events)).keep_alive(KeepAlive::default()))
}

async fn take_over(context: PageContext) -> ActionResult {
    browser::take_over(context.runtime_admin(), &context.conversation_key()?).await?;
    Ok(ActionReply::silent())
}

async fn hand_back(context: PageContext) -> ActionResult {
    browser::hand_back(context.runtime_admin(), &context.conversation_key()?).await?;
    Ok(ActionReply::silent())
}

async fn send_inputs(context: PageContext, JsonForm(inputs): JsonForm<Vec<OperatorInput>>) -> ActionResult {
    browser::send_input(context.runtime_admin(), &context.conversation_key()?, context.param("tab"), inputs).await?;
    Ok(ActionReply::silent())
}

async fn read_clipboard(context: PageContext) -> ConsoleResult<Json<Value>> {
    let text = browser::read_clipboard(context.runtime_admin(), &context.conversation_key()?).await?;
    Ok(Json(json!({"text": text})))
}

async fn send_command(context: PageContext, JsonForm(input): JsonForm<OperatorInput>) -> ActionResult {
    send_inputs(context, JsonForm(vec![input])).await
}
