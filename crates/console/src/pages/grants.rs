//! The section of an agent's page that shows its grants, tool by tool.

use axum::routing::post;
use guichet_admin::{
    agents,
    grants::{SettingSnapshot, effective_grants},
};
use guichet_core::{
    names::AgentName,
    settings::{
        AgentSettings,
        grant::{Grant, MediaPolicy},
    },
    spec::ToolSpec,
};
use maud::{Markup, html};

use super::{Routes, servers::grantable_servers};
use crate::{
    context::{JsonForm, PageContext},
    reply::ActionResult,
    view::{
        text::comma_separated,
        tool_picker::{ToolPicker, ToolPickerForm, choosable_tools, includes},
        widgets::{Tone, badge},
    },
};

pub(super) fn routes() -> Routes {
    Routes::new().route("/agents/grant", post(save_grant))
}

/// Returns the policy of a grant that names none.
fn default_media_policy(context: &PageContext, server: &str) -> MediaPolicy {
    if context.project.settings.server(server).is_upstream() { MediaPolicy::Off } else { MediaPolicy::Inline }
}

pub(super) fn grant_forms(context: &PageContext, agent: &AgentName) -> Markup {
    let settings = &context.project.settings;
    let all_tools = context.tools();
    let grants = effective_grants(settings, agent, &all_tools);
    let has_defaults = settings.agents.get(agent).unwrap_or(&AgentSettings::DEFAULT).has_defaults(agent);
    html! {
        @if has_defaults {
            p.about {
                "local also gets each server that is added later, until you take a whole server away from it here."
            }
        }
        div.folds {
            @for server in grantable_servers(context, &all_tools) {
                (grant_form(context, agent, &server, grants.get(&server), &all_tools))
            }
        }
    }
}

fn grant_form(
    context: &PageContext,
    agent: &AgentName,
    server: &str,
    grant: Option<&Grant>,
    all_tools: &[ToolSpec],
) -> Markup {
    let settings = &context.project.settings;
    let tools = choosable_tools(all_tools, server);
    let chosen = grant.map_or(Some(&[][..]), |grant| grant.tools.as_deref());
    let picker = ToolPicker {
        tools: &tools,
        rules: &settings.rules,
        agent,
        chosen,
        ceiling: settings.server(server).tools.as_deref(),
        snapshot: SettingSnapshot::of_grant(grant),
    };
    let media = grant.and_then(|grant| grant.media).unwrap_or_else(|| default_media_policy(context, server));
    html! {
        details #{ "grant-" (server) } {
            summary {
                (server)
                @match (chosen, tools.iter().filter(|tool| includes(chosen, tool)).count()) {
                    (None, _) => (badge(Tone::Good, "all tools")),
                    (_, 0) => (badge(Tone::Plain, "none")),
                    (_, some) => (badge(Tone::Good, format!("{some} of {}", tools.len()))),
                }
            }
            form method="post" data-post=(context.href("/agents/grant").with("agent", agent).with("server", server)) {
                (picker)
                @if let Some(profiles) = grant.and_then(|grant| grant.profiles.as_ref()) {
                    p.quiet { "Its browser profiles, from guichet.toml: " (comma_separated(profiles)) }
                }
                div.bar.saving {
                    button.primary { "Save" }
                    label.inline { "Images and audio" (media_policy_select(media)) }
                }
            }
        }
    }
}

fn media_policy_select(current: MediaPolicy) -> Markup {
    html! {
        select name="media" {
            option value="off" selected[current == MediaPolicy::Off] { "Off: left out" }
            option value="reference" selected[current == MediaPolicy::Reference] { "Reference: kept for you to see" }
            option value="inline" selected[current == MediaPolicy::Inline] { "Inline: given to the model" }
        }
    }
}

async fn save_grant(context: PageContext, JsonForm(form): JsonForm<ToolPickerForm>) -> ActionResult {
    let agent: AgentName = context.required("agent")?;
    let server: String = context.required("server")?;
    let all_tools = context.tools();
    let mut choice = form.into_choice();
    let grants = effective_grants(&context.project.settings, &agent, &all_tools);
    let has_written_policy = grants.get(&server).is_some_and(|grant| grant.media.is_some());
    // The form always sends a policy, and the default is not worth a line of the file.
    if !has_written_policy && choice.media == Some(default_media_policy(&context, &server)) {
        choice.media = None;
    }
    // If the form is refused as outdated, the page that follows must show the file as it is.
    context.runtime_admin().reload().await;
    agents::set_grant(context.project_admin(), &agent, &server, &choice, &all_tools).await?;
    Ok(context.reload_and_say(format!("Saved what {agent} may use of {server}.")).await)
}
