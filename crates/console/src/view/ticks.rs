//! The tick boxes for one server's tools, for its ceiling or for a grant.

use guichet_core::{
    settings::{grant::MediaPolicy, rule::Decision},
    spec::{Audience, ToolSpec, Visibility},
    text::{brief, visible},
};
use guichet_operator::files::choices::{Choice, Seen};
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{Tone, badge};

/// What the form sends.
#[derive(Deserialize)]
pub(crate) struct Ticked {
    all: Option<String>,
    #[serde(default)]
    tools: Vec<String>,
    pub(crate) media: Option<MediaPolicy>,
    pub(crate) seen: Seen,
}

impl Ticked {
    pub(crate) fn choice(&self) -> Choice {
        Choice { tools: self.all.is_none().then(|| self.tools.clone()), media: self.media }
    }
}

/// The tools of `server` that a list can name, each once.
pub(crate) fn tools_of<'a>(all: &'a [ToolSpec], server: &str) -> Vec<&'a ToolSpec> {
    let mut tools = Vec::from_iter(
        all.iter().filter(|tool| tool.server == server && tool.policy.audience != Audience::AnyGrantedAgent),
    );
    tools.dedup_by(|a, b| a.listed_name() == b.listed_name());
    tools
}

/// Whether `list` has the tool. Without a list, all are had.
pub(crate) fn has(list: Option<&[String]>, tool: &ToolSpec) -> bool {
    list.is_none_or(|names| names.iter().any(|name| tool.is_listed_as(name)))
}

fn about(tool: &ToolSpec) -> &str {
    match tool.policy.visibility {
        Visibility::Unlisted => "Use of its resources or prompts.",
        _ => &tool.description,
    }
}

/// A tool that `ceiling` lacks is marked. A name in `chosen` that is no tool now stays, to be unticked by hand.
pub(crate) fn boxes(
    tools: &[&ToolSpec],
    decide: impl Fn(&ToolSpec) -> Decision,
    chosen: Option<&[String]>,
    ceiling: Option<&[String]>,
    seen: &Seen,
) -> Markup {
    let absent = chosen.into_iter().flatten().filter(|name| !tools.iter().any(|tool| tool.is_listed_as(name)));
    html! {
        input type="hidden" name="seen" value=(seen.0);
        label.tick.all {
            input type="checkbox" name="all" checked[chosen.is_none()];
            span { strong { "All tools" } span.quiet { "With those that are found later." } }
        }
        div.ticks {
            @for tool in tools {
                label.tick {
                    input type="checkbox" name="tools[]" value=(tool.listed_name()) checked[has(chosen, tool)];
                    span {
                        code { (visible(tool.listed_name())) }
                        @match decide(tool) {
                            Decision::Allow => {},
                            Decision::ConfirmSends => { " " (badge(Tone::Plain, "sends ask")) },
                            Decision::Ask => { " " (badge(Tone::Plain, "asks")) },
                            Decision::Deny => { " " (badge(Tone::Bad, "denied")) },
                        }
                        @if !has(ceiling, tool) { " " (badge(Tone::Warning, "above the ceiling")) }
                        span.quiet title=(brief(about(tool), 2000)) { (brief(about(tool), 200)) }
                    }
                }
            }
            @for name in absent {
                label.tick {
                    input type="checkbox" name="tools[]" value=(name) checked;
                    span { code { (visible(name)) } span.quiet { "The server does not offer it now." } }
                }
            }
        }
    }
}
