//! What stands around every page.

use axum::{http::StatusCode, response::Html};
use guichet_core::text::visible;
use maud::{DOCTYPE, Markup, html};

use crate::{
    assets,
    reply::{Fault, Page},
    visit::{Address, Visit},
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Section {
    name: &'static str,
    path: &'static str,
    /// An SVG path, in a square of 24.
    icon: &'static str,
}

const fn section(name: &'static str, path: &'static str, icon: &'static str) -> Section {
    Section { name, path, icon }
}

pub(crate) const OVERVIEW: Section = section("Overview", "/", "M5 20v-7M12 20V4M19 20V9");
pub(crate) const APPROVALS: Section =
    section("Approvals", "/approvals", "M12 3 4.5 6v6c0 4 3 7.5 7.5 9 4.5-1.5 7.5-5 7.5-9V6zM9 12l2 2 4-4");
pub(crate) const BROWSER: Section = section("Browser", "/browser", "M3 5h18v14H3zM3 9.5h18");
pub(crate) const CONVERSATIONS: Section = section("Conversations", "/conversations", "M4 5h16v11h-9l-4 4v-4H4z");
pub(crate) const HISTORY: Section = section("History", "/history", "M12 3.5a8.5 8.5 0 1 0 .01 0zM12 8v4.5l3 2");
pub(crate) const DATA: Section = section("Data", "/data", "M4 5h16v14H4zM4 10h16M4 14.5h16M10 10v9");
pub(crate) const AGENTS: Section = section("Agents", "/agents", "M5 8h14v11H5zM12 8V4M9.5 12.5v2M14.5 12.5v2");
pub(crate) const SERVERS: Section =
    section("Servers", "/servers", "M4 4.5h16v6H4zM4 13.5h16v6H4zM7.5 7.5h1M7.5 16.5h1");
pub(crate) const DOMAINS: Section =
    section("Domains", "/domains", "M12 3.5a8.5 8.5 0 1 0 .01 0zM3.5 12h17M12 3.5c-5 5-5 12 0 17 5-5 5-12 0-17");
pub(crate) const SECRETS: Section = section("Secrets", "/secrets", "M5.5 11h13v9h-13zM8.5 11V7.5a3.5 3.5 0 0 1 7 0V11");

const SECTIONS: [Section; 10] =
    [OVERVIEW, APPROVALS, BROWSER, CONVERSATIONS, HISTORY, DATA, AGENTS, SERVERS, DOMAINS, SECRETS];

pub(crate) struct Frame<'a> {
    visit: &'a Visit,
    section: Section,
    /// Of a page below the section's own.
    title: Option<String>,
    lead: Markup,
    actions: Markup,
    is_live: bool,
}

impl Section {
    pub(crate) fn frame(self, visit: &Visit) -> Frame<'_> {
        Frame { visit, section: self, title: None, lead: html! {}, actions: html! {}, is_live: true }
    }
}

impl Frame<'_> {
    pub(crate) fn titled(self, title: &str) -> Self {
        Self { title: Some(visible(title).into_owned()), ..self }
    }

    pub(crate) fn lead(self, lead: impl maud::Render) -> Self {
        Self { lead: html! { p.lead { (lead) } }, ..self }
    }

    pub(crate) fn actions(self, actions: Markup) -> Self {
        Self { actions, ..self }
    }

    /// Whether the script asks for the page again whenever there is news.
    pub(crate) fn live(self, is_live: bool) -> Self {
        Self { is_live, ..self }
    }

    pub(crate) fn around(self, body: Markup) -> Page {
        let Self { visit, section, .. } = self;
        let title = self.title.as_deref().unwrap_or(section.name);
        let page = html! {
            a.skip href="#main" { "Skip to the page" }
            (self.sidebar())
            main #main tabindex="-1" data-live[self.is_live] {
                header.heading {
                    div {
                        @if self.title.is_some() { a.up href=(visit.at(section.path)) { (section.name) } }
                        h1 { (title) }
                        (self.lead)
                    }
                    div.actions { (self.actions) }
                }
                (body)
            }
            div.notices {
                p #offline role="alert" hidden { "Guichet does not answer. This page may be out of date." }
                div #notices role="status" {}
            }
            dialog #dialog aria-labelledby="dialog-title" {}
        };
        Ok(document(title, "app", page))
    }

    fn sidebar(&self) -> Markup {
        let visit = self.visit;
        let served = self.visit.projects.served();
        let waiting = visit.gate.approvals.list().len();
        html! {
            header.sidebar {
                a.brand href=(visit.at("/")) { img src=(assets::address("icon.svg")) alt="" width="24" height="24"; "Guichet" }
                div.project {
                    @if served.len() == 1 { span.quiet { (visible(visit.project.name.as_str())) } } @else {
                        select aria-label="Project" data-goes {
                            @for project in &served {
                                option value=(Address::new(self.section.path).and("project", &project.name))
                                    selected[project.name == visit.project.name] { (visible(project.name.as_str())) }
                            }
                        }
                    }
                }
                nav aria-label="Console" {
                    @for section in SECTIONS {
                        a href=(visit.at(section.path)) aria-current=[(section == self.section).then_some("page")] {
                            svg viewBox="0 0 24 24" aria-hidden="true" { path d=(section.icon) {} }
                            (section.name)
                            @if section == APPROVALS { span #waiting.count hidden[waiting == 0] { (waiting) } }
                        }
                    }
                }
                button.plain.leave data-post="/sign-out" { "Sign out" }
            }
        }
    }
}

fn document(title: &str, class: &str, body: Markup) -> Html<String> {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                title { (title) " · Guichet" }
                link rel="icon" href=(assets::address("icon.svg"));
                link rel="stylesheet" href=(assets::address("console.css"));
                script type="module" src=(assets::address("main.js")) {}
            }
            body class=(class) { (body) }
        }
    };
    Html(page.into_string())
}

/// A page for somebody who may have no session.
pub(crate) fn bare(title: &str, body: Markup) -> Html<String> {
    document(title, "bare", card(title, body))
}

fn card(title: &str, body: Markup) -> Markup {
    html! {
        main {
            p.brand { img src=(assets::address("icon.svg")) alt="" width="24" height="24"; "Guichet" }
            h1 { (title) }
            (body)
        }
    }
}

/// For a browser that has only the cookie. The script puts the real page in its place, or else shows this one.
pub(crate) fn locked(message: &str) -> Html<String> {
    let page = html! {
        noscript { "The console needs JavaScript." }
        (card("Sign in", html! { (how_to_sign_in(message)) p.quiet { "This page opens once you have signed in." } }))
    };
    document("Console", "bare locked", page)
}

fn how_to_sign_in(message: &str) -> Markup {
    html! {
        p { (message) " For a new link, run this where Guichet runs:" }
        pre { "guichet console" }
    }
}

/// The script goes on to `page` at once.
pub(crate) fn forwarding(page: &Address, more: Markup) -> Html<String> {
    bare("Signed in", html! { (more) p { a #onward href=(page) { "Go on to the console" } } })
}

pub(crate) fn of_fault(fault: &Fault) -> Html<String> {
    match fault.status {
        StatusCode::UNAUTHORIZED => bare("Sign in", how_to_sign_in(&fault.message)),
        _ => bare("That cannot be shown", html! { p { (fault.message) } p { a href="/" { "Back to the overview" } } }),
    }
}
