//! An agent's grants, tool by tool.

use axum::routing::post;
use guichet_core::{
    names::AgentName,
    policy::rule::usual_decision,
    settings::grant::{Grant, MediaPolicy},
    spec::ToolSpec,
};
use guichet_operator::files::{agents::grants_of, choices::Seen};
use maud::{Markup, html};

use super::servers::names_of_servers;
use crate::{
    Routes,
    reply::{Done, Outcome},
    view::{
        parts::{Tone, badge},
        ticks::{Ticked, boxes, has, tools_of},
    },
    visit::{Fields, Visit},
};

const MEDIA: [(MediaPolicy, &str, &str); 3] = [
    (MediaPolicy::Off, "off", "Off: left out"),
    (MediaPolicy::Reference, "reference", "Reference: kept for you to see"),
    (MediaPolicy::Inline, "inline", "Inline: given to the model"),
];

pub(super) fn routes() -> Routes {
    Routes::new().route("/agents/grant", post(save))
}

/// What a grant that does not say gives.
fn usual_media(visit: &Visit, server: &str) -> MediaPolicy {
    if visit.project.settings.server(server).url.is_some() { MediaPolicy::Off } else { MediaPolicy::Inline }
}

pub(super) fn forms(visit: &Visit, agent: &AgentName) -> Markup {
    let settings = &visit.project.settings;
    let offered = visit.tools();
    let grants = grants_of(settings, agent, &offered);
    html! {
        @if *agent == AgentName::local() && settings.agents.get(agent).is_none_or(|declared| declared.grants.is_none()) {
            p.about { "These are the defaults of local. Once you save one, a server that is added later is not granted by itself." }
        }
        div.folds { @for server in names_of_servers(visit, &offered) { (form(visit, agent, &server, grants.get(&server), &offered)) } }
    }
}

fn form(visit: &Visit, agent: &AgentName, server: &str, grant: Option<&Grant>, offered: &[ToolSpec]) -> Markup {
    let tools = tools_of(offered, server);
    let ceiling = visit.project.settings.server(server).tools.as_deref();
    let chosen = grant.map_or(Some(&[][..]), |grant| grant.tools.as_deref());
    let media = grant.and_then(|grant| grant.media).unwrap_or_else(|| usual_media(visit, server));
    html! {
        details #{ "grant-" (server) } {
            summary {
                (server)
                @match (chosen, tools.iter().filter(|tool| has(chosen, tool)).count()) {
                    (None, _) => (badge(Tone::Good, "all tools")),
                    (_, 0) => (badge(Tone::Plain, "none")),
                    (_, some) => (badge(Tone::Good, format!("{some} of {}", tools.len()))),
                }
            }
            form method="post" data-post=(visit.at("/agents/grant").and("agent", agent).and("server", server)) {
                (boxes(&tools, |tool| usual_decision(&visit.project.settings.rules, agent, tool), chosen, ceiling, &Seen::grant(grant)))
                div.bar.saving {
                    button.primary { "Save" }
                    label.inline {
                        "Images and audio"
                        select name="media" { @for (policy, name, label) in MEDIA { option value=(name) selected[policy == media] { (label) } } }
                    }
                }
            }
        }
    }
}

async fn save(visit: Visit, Fields(mut ticked): Fields<Ticked>) -> Outcome<Done> {
    let agent = visit.needed::<AgentName>("agent")?;
    let server = visit.needed::<String>("server")?;
    let offered = visit.tools();
    let written = grants_of(&visit.project.settings, &agent, &offered).get(&server).and_then(|grant| grant.media);
    ticked.media.take_if(|media| written.is_none() && *media == usual_media(&visit, &server));
    // If the form is refused as outdated, the page that follows must show the file as it is.
    visit.apply().await;
    visit.operator().grant(&agent, &server, &ticked.choice(), &ticked.seen, &offered).await?;
    visit.applied(format!("Saved what {agent} may use of {server}.")).await
}
