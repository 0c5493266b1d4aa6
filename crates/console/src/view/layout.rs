//! Lays out what stands around every page: the document, the sidebar and the heading.

use axum::{http::StatusCode, response::Html};
use guichet_admin::approvals;
use guichet_core::text::visible;
use maud::{DOCTYPE, Markup, html};

use super::widgets::{Tone, callout};
use crate::{
    assets,
    context::PageContext,
    href::Href,
    reply::{ConsoleError, PageResult},
};

/// One entry of the sidebar.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Section {
    name: &'static str,
    path: &'static str,
    /// The icon is an SVG path, in a square of 24.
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

pub(crate) struct PageBuilder<'a> {
    context: &'a PageContext,
    section: Section,
    /// Only a page below the section's own has a title.
    title: Option<String>,
    lead: Markup,
    actions: Markup,
    is_live: bool,
}

impl Section {
    pub(crate) fn page(self, context: &PageContext) -> PageBuilder<'_> {
        PageBuilder { context, section: self, title: None, lead: html! {}, actions: html! {}, is_live: true }
    }
}

impl PageBuilder<'_> {
    pub(crate) fn title(self, title: &str) -> Self {
        Self { title: Some(visible(title).into_owned()), ..self }
    }

    pub(crate) fn lead(self, lead: impl maud::Render) -> Self {
        Self { lead: html! { p.lead { (lead) } }, ..self }
    }

    pub(crate) fn actions(self, actions: Markup) -> Self {
        Self { actions, ..self }
    }

    /// Sets whether the script asks for the page again whenever there is news.
    pub(crate) fn live(self, is_live: bool) -> Self {
        Self { is_live, ..self }
    }

    pub(crate) fn render(self, body: Markup) -> PageResult {
        let Self { context, section, .. } = self;
        let title = self.title.as_deref().unwrap_or(section.name);
        let page = html! {
            a.skip href="#main" { "Skip to the page" }
            (self.sidebar())
            main #main tabindex="-1" data-live[self.is_live] {
                header.heading {
                    div {
                        @if self.title.is_some() { a.up href=(context.href(section.path)) { (section.name) } }
                        h1 { (title) }
                        (self.lead)
                    }
                    div.actions { (self.actions) }
                }
                @if section != OVERVIEW {
                    @for problem in context.problems() { (callout(Tone::Bad, format!("Not in force: {}", visible(&problem)))) }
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
        let context = self.context;
        let waiting = approvals::list(context.runtime_admin()).len();
        html! {
            header.sidebar {
                a.brand href=(context.href("/")) { (logo()) }
                div.project { (self.project_switcher()) }
                nav aria-label="Console" {
                    @for section in SECTIONS {
                        @let current = if section == self.section { Some("page") } else { None };
                        a href=(context.href(section.path)) aria-current=[current] {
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

    fn project_switcher(&self) -> Markup {
        let current = &self.context.project.name;
        let projects = self.context.runtime_admin().projects();
        html! {
            @if projects.len() == 1 { span.quiet { (visible(current.as_str())) } } @else {
                select aria-label="Project" data-goes {
                    @for project in &projects {
                        option value=(Href::new(self.section.path).with("project", &project.name))
                            selected[project.name == *current] { (visible(project.name.as_str())) }
                    }
                }
            }
        }
    }
}

fn logo() -> Markup {
    html! { img src=(assets::path_of("icon.svg")) alt="" width="24" height="24"; "Guichet" }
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
                link rel="icon" href=(assets::path_of("icon.svg"));
                link rel="stylesheet" href=(assets::path_of("console.css"));
                script type="module" src=(assets::path_of("main.js")) {}
            }
            body class=(class) { (body) }
        }
    };
    Html(page.into_string())
}

/// Makes a page without the sidebar, for somebody who may have no session.
pub(crate) fn bare_page(title: &str, body: Markup) -> Html<String> {
    document(title, "bare", branded_card(title, body))
}

fn branded_card(title: &str, body: Markup) -> Markup {
    html! {
        main {
            p.brand { (logo()) }
            h1 { (title) }
            (body)
        }
    }
}

/// Makes the page for a browser that has sent only the cookie. The script puts the real page in its place if it can.
pub(crate) fn locked_page(message: &str) -> Html<String> {
    let page = html! {
        noscript { "The console needs JavaScript." }
        (branded_card("Sign in", html! {
            (how_to_sign_in(message))
            p.quiet { "This page opens once you have signed in." }
        }))
    };
    document("Console", "bare locked", page)
}

fn how_to_sign_in(message: &str) -> Markup {
    html! {
        p { (message) " For a new link, run this where Guichet runs:" }
        pre { "guichet console" }
    }
}

/// Makes a page from which the script goes on to `next_page` at once.
pub(crate) fn forwarding_page(next_page: &Href, extra: Markup) -> Html<String> {
    bare_page("Signed in", html! { (extra) p { a #onward href=(next_page) { "Go on to the console" } } })
}

pub(crate) fn error_page(error: &ConsoleError) -> Html<String> {
    if error.status == StatusCode::UNAUTHORIZED {
        return bare_page("Sign in", how_to_sign_in(&error.message));
    }
    bare_page("That cannot be shown", html! { p { (error.message) } p { a href="/" { "Back to the overview" } } })
}
