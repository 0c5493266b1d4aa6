//! The small pieces that most pages have.

use guichet_core::names::AgentName;
use maud::{Markup, Render, html};

use crate::{context::PageContext, href::Href};

#[derive(Clone, Copy)]
pub(crate) enum Tone {
    Plain,
    Good,
    Warning,
    Bad,
}

impl Tone {
    pub(crate) fn class(self) -> &'static str {
        match self {
            Self::Plain => "neutral",
            Self::Good => "good",
            Self::Warning => "warning",
            Self::Bad => "bad",
        }
    }
}

pub(crate) fn badge(tone: Tone, text: impl Render) -> Markup {
    html! { span.badge.(tone.class()) { (text) } }
}

pub(crate) fn callout(tone: Tone, body: impl Render) -> Markup {
    html! { div.callout.(tone.class()) { (body) } }
}

/// Stands where a list would, if there is nothing to list.
pub(crate) fn empty_state(heading: &str, text: impl Render) -> Markup {
    html! { div.empty { p { strong { (heading) } } p { (text) } } }
}

pub(crate) fn section(id: &str, heading: &str, about: &str, body: Markup) -> Markup {
    html! {
        section id=(id) {
            h2 { (heading) }
            @if !about.is_empty() { p.about { (about) } }
            (body)
        }
    }
}

/// Shows a list of [`row`]s, or else the text `if_empty`.
pub(crate) fn rows(items: impl IntoIterator<Item = Markup>, if_empty: &str) -> Markup {
    let items = Vec::from_iter(items);
    html! {
        @if items.is_empty() { p.none { (if_empty) } } @else { ul.rows { @for item in items { (item) } } }
    }
}

/// The `id` keeps a click on this row from landing on another that takes its place.
pub(crate) fn row(id: impl AsRef<str>, name: impl Render, details: impl Render, actions: impl Render) -> Markup {
    html! {
        li id={ "row-" (&blake3::hash(id.as_ref().as_bytes()).to_hex()[..16]) } {
            div.what { div.name { (name) } div.quiet { (details) } }
            div.actions { (actions) }
        }
    }
}

/// Shows each value that there is beside its label.
pub(crate) fn facts(entries: impl IntoIterator<Item = (&'static str, Option<Markup>)>) -> Markup {
    html! {
        dl.facts { @for (label, value) in entries { @if let Some(value) = value { dt { (label) } dd { (value) } } } }
    }
}

/// Shows text with a button that copies it. `what` names the text for a screen reader.
pub(crate) fn copyable(text: &str, what: &str) -> Markup {
    html! { div.copyable { pre { (text) } button type="button" data-copy aria-label={ "Copy " (what) } { "Copy" } } }
}

/// Searches within the page at `path`, and keeps the parameters in `kept_params`.
pub(crate) fn search_box(context: &PageContext, path: &str, label: &str, kept_params: &[&str]) -> Markup {
    html! {
        form.bar action=(path) role="search" aria-label=(label) {
            (hidden_fields(context, kept_params))
            input.wide type="search" name="search" value=[context.param("search")] placeholder=(label)
                aria-label=(label);
            button { "Search" }
        }
    }
}

/// Has a form send this request's project again, and its values of the parameters in `names`.
pub(crate) fn hidden_fields(context: &PageContext, names: &[&str]) -> Markup {
    html! {
        @for name in names.iter().chain(&["project"]) {
            @if let Some(value) = context.param(name) { input type="hidden" name=(name) value=(value); }
        }
    }
}

/// Shows a button for each of the two directions in which there is a page.
pub(crate) fn pager(links: [(&str, Option<Href>); 2]) -> Markup {
    html! {
        p.pager { @for (label, href) in links { @if let Some(href) = href { a.button href=(href) { (label) } } } }
    }
}

/// Returns the `aria-current` of one among several links or tabs.
pub(crate) fn aria_current(is_current: bool) -> Option<&'static str> {
    if is_current { Some("true") } else { None }
}

/// Shows the button that stops the agent, or the one that resumes it.
pub(crate) fn stop_button(context: &PageContext, agent: &AgentName, is_stopped: bool) -> Markup {
    let href = |path| context.href(path).with("agent", agent);
    html! {
        @if is_stopped {
            button #{ "resume-" (agent) } data-post=(href("/agents/resume")) { "Resume " (agent) }
        } @else if *agent != AgentName::operator() {
            button.danger #{ "stop-" (agent) } data-post=(href("/agents/stop")) { "Stop " (agent) }
        }
    }
}
