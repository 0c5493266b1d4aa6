//! One server: how it stands, its sign-in, its ceiling and what each discovery changed.

use axum::routing::{get, post};
use guichet_core::{
    names::AgentName,
    policy::rule::usual_decision,
    settings::upstream::Auth,
    text::{visible, visible_lines},
};
use guichet_operator::{
    files::choices::Seen,
    gateway::{Row, history},
};
use guichet_upstream::Changes;
use jiff::Timestamp;
use maud::{Markup, html};
use serde_json::{Value, json};

use super::{
    secrets::value_field,
    servers::{names_of_servers, state_of},
};
use crate::{
    Routes,
    reply::{Done, Fault, Outcome, Page},
    view::{
        code::{block, exact},
        frame::SERVERS,
        parts::{Tone, badge, callout, facts, section},
        text::{ago, clock, counted},
        ticks::{Ticked, boxes, tools_of},
    },
    visit::{Fields, Visit},
};

const MAX_DISCOVERIES: usize = 20;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/servers/one", get(page))
        .route("/servers/test", post(test))
        .route("/servers/login", post(login))
        .route("/servers/logout", post(logout))
        .route("/servers/remove", post(remove))
        .route("/servers/ceiling", post(set_ceiling))
}

async fn page(visit: Visit) -> Page {
    let project = &visit.project;
    let name = visit.needed::<String>("server")?;
    let offered = visit.tools();
    if !names_of_servers(&visit, &offered).contains(&name) {
        return Err(Fault::not_found(format!("There is no server {name}.")));
    }
    let settings = project.settings.server(&name);
    let tools = tools_of(&offered, &name);
    let row =
        visit.gateway(visit.operator().operator_audit).rows(project).await?.into_iter().find(|row| row.name == name);
    let found = visit.parts.upstreams.discovery(&project.name, &name);
    let discoveries = history(visit.store(), &project.name, &name).await?;
    let secrets = visit.store().vault.secrets(&project.name).await?;
    let ceiling = html! {
        form.card method="post" data-post=(visit.at("/servers/ceiling").and("server", &name)) {
            (boxes(&tools, |tool| usual_decision(&project.settings.rules, &AgentName::local(), tool), settings.tools.as_deref(), None, &Seen::ceiling(settings)))
            div.bar.saving { button.primary { "Save" } }
        }
    };
    let actions = row.as_ref().filter(|row| row.url.is_some()).map(|row| actions(&visit, row)).unwrap_or_default();
    SERVERS.frame(&visit).titled(&name).lead(row.as_ref().map(state_of).unwrap_or_default()).actions(actions).around(html! {
        @if let Some(error) = row.as_ref().and_then(|row| row.standing.last_error.as_ref()) { (callout(Tone::Bad, visible_lines(error))) }
        @if let Auth::Secret { secret, .. } = &settings.auth {
            @if secrets.operators(secret).is_err() {
                form #token.card.fields method="post" data-post=(visit.at("/secrets/set")) {
                    input type="hidden" name="name" value=(secret);
                    label.wide { "Its token, to be kept in the vault as " (secret) (value_field()) }
                    button.primary { "Set" }
                }
            }
        }
        @if let Some(row) = &row { div #standing.card { (standing(row)) } }
        (section("ceiling", "Ceiling", "No agent of this project gets a tool that is not ticked.", html! {
            @if tools.is_empty() && found.is_none() { p.none { "Test the server to discover its tools." } } @else { (ceiling) }
            @for left_out in found.iter().flat_map(|found| &found.left_out) {
                p.quiet { "Left out " code { (visible(&left_out.name)) } ": " (visible(&left_out.reason)) }
            }
        }))
        @if !discoveries.is_empty() {
            (section("discoveries", "Discoveries", "Agents see a server as it was at its last test.", html! {
                div.folds { @for (place, (time, changes)) in discoveries.iter().enumerate().take(MAX_DISCOVERIES) { (discovery(*time, changes, place == 0)) } }
            }))
        }
    })
}

fn actions(visit: &Visit, row: &Row) -> Markup {
    let at = |path| visit.at(path).and("server", &row.name);
    html! {
        @if row.signed_in == Some(true) { button #logout data-post=(at("/servers/logout")) { "Sign out" } }
        @else if row.auth.as_deref() != Some("secret") && (row.signed_in.is_some() || row.standing.last_error.is_some()) {
            button #login.primary[row.signed_in.is_some()] data-post=(at("/servers/login")) { "Sign in with OAuth" }
        }
        button #test data-post=(at("/servers/test")) { "Test" }
        button #remove.danger data-post=(at("/servers/remove")) data-confirm={ "Remove " (row.name) ", with its grants and its tokens?" } { "Remove" }
    }
}

fn standing(row: &Row) -> Markup {
    let breaker = match (row.standing.open_seconds, row.standing.failures) {
        (Some(seconds), failures) => {
            format!("Open for {seconds} s more, after {} in a row", counted(failures, "failure"))
        }
        (None, 0) => "Closed".to_owned(),
        (None, failures) => format!("Closed, with {} in a row", counted(failures, "failure")),
    };
    let signed_in = row.signed_in.map(|is_signed_in| if is_signed_in { ", signed in" } else { ", not signed in" });
    facts([
        ("Address", Some(exact(row.url.as_deref().unwrap_or("Built in")))),
        ("Transport", json!(row.transport).as_str().map(exact)),
        ("Sign-in", row.auth.as_ref().map(|auth| html! { (auth) (signed_in.unwrap_or_default()) })),
        ("Last contact", Some(row.standing.last_good_contact.map_or_else(|| exact("None yet"), ago))),
        ("Breaker", Some(exact(&breaker))),
    ])
}

fn summary(Changes { added, removed, changed }: &Changes) -> String {
    let counts =
        [(added, "added"), (removed, "removed"), (changed, "changed")].into_iter().filter(|(all, _)| !all.is_empty());
    let counts = counts.map(|(all, verb)| format!("{} {verb}", all.len())).reduce(|a, b| format!("{a}, {b}"));
    counts.unwrap_or_else(|| "the same as before".to_owned())
}

/// What was changed is shown whole, since agents will read it.
fn discovery(time: Timestamp, changes: &Changes, is_latest: bool) -> Markup {
    let whole = |value: &Value| block(&value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned));
    let kinds = [
        (Tone::Warning, "changed", &changes.changed),
        (Tone::Good, "added", &changes.added),
        (Tone::Bad, "removed", &changes.removed),
    ];
    html! {
        details #{ "discovery-" (time.as_microsecond()) } open[is_latest] {
            summary { (clock(time)) (badge(if changes.changed.is_empty() { Tone::Plain } else { Tone::Warning }, summary(changes))) }
            ul.changes {
                @for (tone, verb, all) in kinds {
                    @for change in all {
                        li {
                            (badge(tone, verb)) " " (change.kind) " " code { (exact(&change.name)) }
                            @for (field, [before, after]) in &change.fields {
                                div.beside {
                                    div { h3 { (exact(field)) " was" } (whole(before)) }
                                    div { h3 { (exact(field)) " is now" } (whole(after)) }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

async fn test(visit: Visit) -> Outcome<Done> {
    let name: String = visit.needed("server")?;
    let report = visit.gateway(visit.operator().operator_audit).test(&visit.project, &name).await?;
    Ok(Done::saying(format!("{name} offers {}: {}.", counted(report.counts[0], "tool"), summary(&report.changes))))
}

async fn login(visit: Visit) -> Outcome<Done> {
    let name = visit.needed::<String>("server")?;
    let operator = visit.operator();
    let is_a_trial = visit.project.settings.server(&name).auth == Auth::None;
    if is_a_trial {
        operator.set_auth(&name, "oauth").await?;
        visit.apply().await;
    }
    let project = visit.gate.operator(&visit.project.name).map_or_else(|| visit.project.clone(), |it| it.project());
    let begun = visit.gateway(operator.operator_audit.clone()).begin_login(&project, &name).await;
    // A server that has no sign-in must go on working.
    if is_a_trial && begun.is_err() {
        operator.set_auth(&name, "none").await?;
        visit.apply().await;
    }
    let Some(login) = begun? else {
        return Ok(Done::saying(format!("Signed in to {name}.")));
    };
    let done = Done::quietly().go(&login.url);
    visit.console.sign_ins.expect(project.name.clone(), login);
    Ok(done)
}

async fn logout(visit: Visit) -> Outcome<Done> {
    let name: String = visit.needed("server")?;
    visit.gateway(visit.operator().operator_audit).logout(&visit.project, &name).await?;
    Ok(Done::saying(format!("Forgot the tokens of {name}. They stay valid at its own site until revoked there.")))
}

async fn remove(visit: Visit) -> Outcome<Done> {
    let name = visit.needed::<String>("server")?;
    let operator = visit.operator();
    operator.remove_server(&name).await?;
    let done = visit.applied(format!("Removed {name}, with its grants.")).await?;
    visit.gateway(operator.operator_audit).forget(&visit.project, &name).await?;
    Ok(done.go(visit.at("/servers")))
}

async fn set_ceiling(visit: Visit, Fields(ticked): Fields<Ticked>) -> Outcome<Done> {
    let name: String = visit.needed("server")?;
    // If the form is refused as outdated, the page that follows must show the file as it is.
    visit.apply().await;
    visit.operator().set_ceiling(&name, &ticked.choice(), &ticked.seen).await?;
    visit.applied(format!("Saved the ceiling of {name}.")).await
}
