//! What is known of a tab, kept true by Chromium's events.

use std::{
    collections::{HashMap, VecDeque},
    ops::Range,
    sync::Arc,
};

use guichet_core::{
    network::site::Site,
    policy::network::{Blocked, NetworkPolicy},
};
use schemars::JsonSchema;
use serde::Serialize;
use url::Url;

use super::flow::TabFlow;
use crate::state::{
    chromium::{authentication::Credentials, cdp::Session},
    tab::event::Event,
};

const MAX_EVENTS: usize = 20;

#[derive(Default)]
pub(crate) struct State {
    /// By id. The main frame has the id of the tab's target.
    pub(crate) frames: HashMap<String, Frame>,
    pub(super) last_frame: u32,
    pub(crate) life: Life,
    /// Whether its last crash was for taking too much memory.
    pub(crate) ran_out_of_memory: bool,
    pub(crate) dialog: Option<Dialog>,
    /// The tab whose dialog has stopped the process that it shares with this one.
    pub(crate) paused_by: Option<String>,
    pub(crate) loading: Loading,
    /// The request for the next page, until that page arrives. Chromium holds back commands meanwhile.
    pub(crate) next_page: Option<NextPage>,
    pub(crate) status: Option<u16>,
    /// Why the page that should be here is not.
    pub(crate) load_error: Option<String>,
    /// The requests that a reply waits for, each with the value of `stirs` when it began.
    pub(crate) requests: HashMap<String, u64>,
    /// Counts the signs that the page is still at work.
    pub(crate) stirs: u64,
    /// Counts the times that the main frame began to load.
    pub(crate) loads: u64,
    /// Whether the page has asked for a navigation or met a download, and Chromium has yet to say what comes of it.
    pub(crate) is_expecting: bool,
    /// The last field that asked for a file.
    pub(crate) chooser: Option<Chooser>,
    /// The last origin whose storage was given its quota, which saves a command for each page of one site.
    pub(super) limited_origin: String,
    pub(crate) credentials: Option<Credentials>,
    /// Counts the actions, so that our script can tell what each has brought up.
    pub(crate) last_action: u64,
    pub(crate) has_had_a_page: bool,
    /// Whether the page is the answer to a POST.
    pub(crate) was_posted: bool,
    /// Whether `evaluate` has touched the page, or one that can reach into it.
    pub(crate) is_tainted: bool,
    pub(super) flow: TabFlow,
    pub(crate) send_watch: SendWatch,
    /// Whether it is never the current tab unless it is selected.
    pub(crate) is_aside: bool,
    pub(crate) events: VecDeque<Event>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Life {
    #[default]
    Open,
    Crashed,
    Closed,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Loading {
    #[default]
    Done,
    Started,
    /// The HTML has been read. Images and the like are still coming.
    Parsed,
}

/// Whether the operator confirms what a tab sends, wherever the agent's actions take it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum SendWatch {
    #[default]
    Never,
    On,
    /// The agent has moved on. The page that it left may still send something as it goes.
    Ended,
}

#[derive(Default)]
pub(crate) struct NextPage {
    pub(crate) request: String,
    pub(crate) is_posted: bool,
    /// Whether it is a form that waits for the operator.
    pub(crate) is_held: bool,
    pub(crate) status: Option<u16>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct Dialog {
    /// alert, confirm, prompt or beforeunload.
    pub(crate) kind: String,
    pub(crate) message: String,
    #[serde(skip)]
    pub(crate) default_text: String,
    #[serde(skip)]
    pub(crate) frame: String,
}

impl Dialog {
    pub(crate) fn asks_about_leaving(&self) -> bool {
        self.kind == "beforeunload"
    }
}

pub(crate) struct Chooser {
    pub(crate) session: Session,
    pub(crate) frame: String,
    /// The parameter that names the field to Chromium.
    pub(crate) node: serde_json::Value,
    pub(crate) takes_several: bool,
}

#[derive(Default)]
pub(crate) struct Frame {
    /// As the agent knows it, after an `f`. The main frame has 0.
    pub(crate) number: u32,
    pub(crate) parent: Option<String>,
    /// For an error page, the address that failed.
    pub(crate) url: String,
    pub(crate) is_error_page: bool,
    pub(crate) loader: String,
    /// Whether our script in its parent knows which element holds it.
    pub(crate) is_introduced: bool,
    /// Whether `fill_secret` or the operator has typed into the present document.
    pub(crate) holds_a_secret: bool,
    /// Whether it went off the list during a takeover.
    pub(crate) is_the_operators: bool,
    /// Its address, once it has been sent to a blank page because its domain was removed.
    pub(super) unloading: Option<Url>,
    /// For that blank page, the same address. It is refused as that would be, so that the agent learns the cause.
    pub(super) unloaded: Option<Url>,
    /// Whose scripts run there, which an `about:blank` or a `blob:` address does not tell.
    pub(crate) origin: Option<Url>,
    pub(crate) page_world: Option<World>,
    /// Where our scripts run, out of the page's reach.
    pub(crate) our_world: Option<World>,
    /// The refs that were given out in the present document.
    pub(crate) refs: Vec<Range<u64>>,
}

/// One JavaScript realm of one document. A call to it can never land in the next document.
#[derive(Clone)]
pub(crate) struct World {
    pub(crate) session: Session,
    pub(crate) unique_id: Arc<str>,
    pub(crate) number: i64,
}

impl State {
    /// The frame, then its parent, and so on.
    pub(crate) fn lineage<'a>(&'a self, frame: &'a str) -> impl Iterator<Item = (&'a str, &'a Frame)> {
        let with_id = |id: &'a str| Some((id, self.frames.get(id)?));
        std::iter::successors(with_id(frame), move |(_, frame)| with_id(frame.parent.as_deref()?))
    }

    pub(crate) fn site(&self, frame: &str) -> Site {
        self.lineage(frame).find_map(|(_, frame)| frame.web_address()).map_or_else(Site::blank, |url| Site::of(&url))
    }

    pub(crate) fn holds_a_secret(&self) -> bool {
        self.frames.values().any(|frame| frame.holds_a_secret)
    }

    /// Whether what `frame` shows may be read and acted on.
    pub(crate) fn check(&self, frame: &str, policy: &NetworkPolicy) -> Result<(), Blocked> {
        self.lineage(frame).try_for_each(|(_, frame)| frame.check(policy))
    }

    pub(crate) fn is_the_operators(&self, frame: &str) -> bool {
        self.lineage(frame).any(|(_, frame)| frame.is_the_operators)
    }

    /// Whether the agent is told no more of `frame` than its site.
    pub(crate) fn is_hidden(&self, frame: &str, policy: &NetworkPolicy) -> bool {
        self.lineage(frame).any(|(_, frame)| frame.is_the_operators && frame.check_address(policy).is_err())
    }

    pub(crate) fn told_url(&self, frame: &str, policy: &NetworkPolicy) -> String {
        if self.is_hidden(frame, policy) {
            self.site(frame).to_string()
        } else {
            self.frames.get(frame).map(|frame| frame.url.clone()).unwrap_or_default()
        }
    }

    /// Keeps an event for the next reply. Of too many, those about parts of the page go first.
    pub(crate) fn report(&mut self, event: Event) {
        self.stirs += u64::from(!matches!(event, Event::PartBlocked { .. }));
        self.is_expecting &= matches!(event, Event::PartBlocked { .. });
        self.events.retain(|kept| *kept != event);
        self.events.push_back(event);
        if self.events.len() > MAX_EVENTS {
            let least = self.events.iter().position(|kept| matches!(kept, Event::PartBlocked { .. }));
            self.events.remove(least.unwrap_or(0));
        }
    }

    pub(crate) fn end_send_watch(&mut self) {
        if self.send_watch == SendWatch::On {
            self.send_watch = SendWatch::Ended;
        }
    }

    pub(crate) fn asks_about_leaving(&self) -> bool {
        self.dialog.as_ref().is_some_and(Dialog::asks_about_leaving)
    }

    /// Notes that "Leave this page?" has been accepted, so that the reply waits for the move that it held up.
    pub(crate) fn resume_leaving(&mut self) {
        if self.loading == Loading::Started {
            self.begin_loading();
        } else {
            self.is_expecting = true;
        }
    }

    pub(super) fn begin_loading(&mut self) {
        (self.loading, self.loads, self.stirs) = (Loading::Started, self.loads + 1, self.stirs + 1);
    }

    pub(super) fn remove_frames_within(&mut self, frame: &str) {
        let is_within = |id: &&String| self.lineage(id).skip(1).any(|(ancestor, _)| ancestor == frame);
        for id in Vec::from_iter(self.frames.keys().filter(is_within).cloned()) {
            self.frames.remove(&id);
        }
    }

    pub(super) fn forget_worlds(&mut self, is_gone: impl Fn(&World) -> bool) {
        for frame in self.frames.values_mut() {
            frame.page_world.take_if(|world| is_gone(world));
            if frame.our_world.take_if(|world| is_gone(world)).is_some() {
                frame.refs.clear();
            }
        }
    }
}

impl Frame {
    pub(crate) fn name(&self) -> String {
        format!("f{}", self.number)
    }

    pub(crate) fn web_address(&self) -> Option<Url> {
        let url = Url::parse(&self.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.or_else(|| self.origin.clone())
    }

    pub(crate) fn check(&self, policy: &NetworkPolicy) -> Result<(), Blocked> {
        if self.is_error_page { Ok(()) } else { self.check_address(policy) }
    }

    pub(super) fn check_address(&self, policy: &NetworkPolicy) -> Result<(), Blocked> {
        self.origin.iter().chain(&self.unloaded).try_for_each(|address| policy.check_document(address))?;
        match Url::parse(&self.url) {
            // A frame's parent can give it such a document, and nothing is fetched for it.
            Ok(url) if self.parent.is_some() && matches!(url.scheme(), "about" | "data" | "blob") => Ok(()),
            Ok(url) => policy.check_document(&url),
            Err(_) if self.url.is_empty() => Ok(()),
            Err(_) => Err(Blocked::NoHost),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_too_many_events_those_about_parts_go_first_and_then_the_oldest() {
        let mut state = State::default();
        let moved = |number: usize| Event::Navigated { url: number.to_string() };
        state.report(moved(0));
        state.report(Event::PartBlocked { reason: String::new() });
        (1..20).for_each(|number| state.report(moved(number)));
        assert_eq!(state.events, Vec::from_iter((0..20).map(moved)));
        state.report(moved(20));
        assert_eq!(state.events, Vec::from_iter((1..21).map(moved)));
    }
}
