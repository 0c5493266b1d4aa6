//! The tick boxes with which the operator chooses one server's tools, for its ceiling or for a grant.

use guichet_admin::grants::{SettingSnapshot, ToolChoice};
use guichet_core::{
    names::AgentName,
    policy::rule::default_decision,
    settings::{
        grant::MediaPolicy,
        rule::{Decision, Rule},
    },
    spec::{Audience, ToolSpec, Visibility},
    text::{brief, visible},
};
use maud::{Markup, Render, html};
use serde::Deserialize;

use super::widgets::{Tone, badge};

pub(crate) struct ToolPicker<'a> {
    pub(crate) tools: &'a [&'a ToolSpec],
    /// Each tool is marked with what these rules decide when `agent` calls it.
    pub(crate) rules: &'a [Rule],
    pub(crate) agent: &'a AgentName,
    /// `None` chooses all. A name that is no tool now stays, to be unticked by hand.
    pub(crate) chosen: Option<&'a [String]>,
    /// A tool that the ceiling lacks is marked.
    pub(crate) ceiling: Option<&'a [String]>,
    pub(crate) snapshot: SettingSnapshot,
}

/// What the form around a [`ToolPicker`] sends.
#[derive(Deserialize)]
pub(crate) struct ToolPickerForm {
    all: Option<String>,
    #[serde(default)]
    tools: Vec<String>,
    media: Option<MediaPolicy>,
    seen: SettingSnapshot,
}

impl ToolPickerForm {
    pub(crate) fn into_choice(self) -> ToolChoice {
        let tools = if self.all.is_some() { None } else { Some(self.tools) };
        ToolChoice { tools, media: self.media, based_on: self.seen }
    }
}

/// Returns the tools of `server` that a list can name, each once.
pub(crate) fn choosable_tools<'a>(all_tools: &'a [ToolSpec], server: &str) -> Vec<&'a ToolSpec> {
    let is_choosable = |tool: &&ToolSpec| tool.server == server && tool.policy.audience != Audience::AnyGrantedAgent;
    let mut tools = Vec::from_iter(all_tools.iter().filter(is_choosable));
    tools.dedup_by(|a, b| a.listed_name() == b.listed_name());
    tools
}

/// Whether `list` names the tool. To have no list means all tools.
pub(crate) fn includes(list: Option<&[String]>, tool: &ToolSpec) -> bool {
    list.is_none_or(|names| names.iter().any(|name| tool.is_listed_as(name)))
}

impl Render for ToolPicker<'_> {
    fn render(&self) -> Markup {
        let is_offered = |name: &str| self.tools.iter().any(|tool| tool.is_listed_as(name));
        let no_longer_offered = self.chosen.into_iter().flatten().filter(|name| !is_offered(name));
        html! {
            input type="hidden" name="seen" value=(self.snapshot.as_str());
            label.tick.all {
                input type="checkbox" name="all" checked[self.chosen.is_none()];
                span { strong { "All tools" } span.quiet { "With those that are found later." } }
            }
            div.ticks {
                @for tool in self.tools { (self.tick_box(tool)) }
                @for name in no_longer_offered {
                    label.tick {
                        input type="checkbox" name="tools[]" value=(name) checked;
                        span { code { (visible(name)) } span.quiet { "The server does not offer it now." } }
                    }
                }
            }
        }
    }
}

impl ToolPicker<'_> {
    fn tick_box(&self, tool: &ToolSpec) -> Markup {
        let description = match tool.policy.visibility {
            Visibility::Unlisted => "Use of its resources or prompts.",
            _ => &tool.description,
        };
        html! {
            label.tick {
                input type="checkbox" name="tools[]" value=(tool.listed_name()) checked[includes(self.chosen, tool)];
                span {
                    code { (visible(tool.listed_name())) }
                    @match default_decision(self.rules, self.agent, tool) {
                        Decision::Allow => {},
                        Decision::ConfirmSends => { " " (badge(Tone::Plain, "sends ask")) },
                        Decision::Ask => { " " (badge(Tone::Plain, "asks")) },
                        Decision::Deny => { " " (badge(Tone::Bad, "denied")) },
                    }
                    @if !includes(self.ceiling, tool) { " " (badge(Tone::Warning, "above the ceiling")) }
                    span.quiet title=(brief(description, 2000)) { (brief(description, 200)) }
                }
            }
        }
    }
}
