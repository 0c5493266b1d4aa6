//! What is known of a tab. `transitions.rs` keeps it true to Chromium's events.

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

use super::{event::TabEvent, flow::TabFlow};
use crate::{
    cdp::{Session, dom::NodeRef},
    state::{requests::authentication::Credentials, ring::Ring},
};

const MAX_EVENTS: usize = 20;

#[derive(Default)]
pub(crate) struct TabState {
    pub(super) main_frame_id: String,
    /// Holds the frames by their id.
    pub(crate) frames: HashMap<String, Frame>,
    pub(super) last_frame_number: u32,
    pub(crate) lifecycle: Lifecycle,
    /// Whether its last crash was for taking too much memory.
    pub(crate) ran_out_of_memory: bool,
    pub(crate) dialog: Option<Dialog>,
    /// The tab whose dialog has stopped the process that it shares with this one.
    pub(crate) paused_by: Option<String>,
    pub(crate) loading: Loading,
    /// The request for the next page, until that page arrives. Chromium holds back commands meanwhile.
    pub(crate) next_page: Option<NextPage>,
    pub(crate) http_status: Option<u16>,
    /// Says why the page that should be here is not.
    pub(crate) load_error: Option<String>,
    /// The requests and frame loads that a reply waits for, each with the value of `activity` when it began.
    pub(crate) pending_requests: HashMap<String, u64>,
    /// Counts the signs that the page is still at work.
    pub(crate) activity: u64,
    /// Counts the times that the main frame began to load.
    pub(crate) loads: u64,
    pub(crate) expected: Option<Expected>,
    /// Whether a download has begun, or been refused, since the page last said whether one is coming.
    pub(crate) has_met_download: bool,
    /// The last field that asked for a file.
    pub(crate) file_chooser: Option<FileChooser>,
    /// The last origin whose storage was given its quota, which saves a command for each page of one site.
    pub(super) origin_with_quota: String,
    pub(crate) credentials: Option<Credentials>,
    /// Counts the actions, so that our script can tell what each has brought up.
    pub(crate) last_action: u64,
    /// The address, the title and the status that the last reply gave.
    pub(crate) last_reported: Option<(String, Option<String>, Option<u16>)>,
    pub(crate) has_had_a_page: bool,
    /// Whether the page is the answer to a POST.
    pub(crate) was_posted: bool,
    /// Whether `evaluate` has touched the page, or one that can reach into it.
    pub(crate) is_tainted: bool,
    pub(super) flow: TabFlow,
    pub(crate) send_watch: SendWatch,
    /// Whether the tab is never the current one unless it is selected.
    pub(crate) is_background: bool,
    pub(crate) events: VecDeque<TabEvent>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Lifecycle {
    #[default]
    Open,
    Crashed,
    Closed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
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
    pub(crate) request_id: String,
    pub(crate) is_posted: bool,
    /// Whether it is a form that waits for the operator.
    pub(crate) is_held: bool,
    pub(super) http_status: Option<u16>,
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

pub(crate) struct FileChooser {
    pub(crate) session: Session,
    pub(crate) frame: String,
    pub(crate) field: Option<NodeRef>,
    pub(crate) takes_several: bool,
}

/// What the page has asked for or met, while Chromium has yet to say what comes of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Expected {
    Navigation,
    Download,
}

#[derive(Default)]
pub(crate) struct Frame {
    /// The agent knows the frame by this number, after an `f`. The main frame has 0.
    pub(crate) number: u32,
    pub(crate) parent: Option<String>,
    /// An error page has the address that failed.
    pub(crate) url: String,
    pub(crate) is_error_page: bool,
    /// Names the present document.
    pub(crate) loader_id: String,
    /// Whether our script in its parent knows which element holds it.
    pub(crate) is_introduced: bool,
    /// Whether `fill_secret` or the operator has typed into the present document.
    pub(crate) holds_a_secret: bool,
    /// Whether it went off the list during a takeover.
    pub(super) belongs_to_operator: bool,
    /// The frame's address, once it has been sent to a blank page because its domain was removed.
    pub(super) unloading_url: Option<Url>,
    /// That blank page keeps the address here. It is refused as the address would be, so the agent learns the cause.
    pub(super) unloaded_url: Option<Url>,
    /// Says whose scripts run there, which an `about:blank` or a `blob:` address does not tell.
    pub(super) origin: Option<Url>,
    pub(crate) page_world: Option<World>,
    /// Our scripts run here, out of the page's reach.
    pub(crate) our_world: Option<World>,
    /// The refs that were given out in the present document.
    pub(crate) refs: Vec<Range<u64>>,
    /// The ids of the latest sends of the present document.
    pub(super) sends: Ring<String>,
    /// Chromium may pause these only after the present document has arrived, and does not say whose they are.
    pub(crate) sends_of_last_document: Ring<String>,
}

/// One JavaScript execution context of one document. A call by its `unique_id` can never land in the next document.
#[derive(Clone)]
pub(crate) struct World {
    pub(crate) session: Session,
    pub(crate) unique_id: Arc<str>,
    pub(crate) id: i64,
}

impl TabState {
    pub(super) fn new(main_frame_id: &str) -> Self {
        let main_frame = Frame { url: "about:blank".to_owned(), ..Frame::default() };
        let frames = HashMap::from([(main_frame_id.to_owned(), main_frame)]);
        Self { main_frame_id: main_frame_id.to_owned(), frames, ..Self::default() }
    }

    /// A popup is under the same guards as its opener.
    pub(super) fn for_popup(main_frame_id: &str, opener: &Self) -> Self {
        Self {
            is_tainted: opener.is_tainted,
            flow: opener.flow.for_popup(opener.site(&opener.main_frame_id).destination()),
            send_watch: opener.send_watch,
            is_background: opener.is_background,
            ..Self::new(main_frame_id)
        }
    }

    pub(crate) fn main_frame(&self) -> Option<&Frame> {
        self.frames.get(&self.main_frame_id)
    }

    pub(crate) fn frame_ids(&self, is_wanted: impl Fn(&str, &Frame) -> bool) -> Vec<String> {
        self.frames.iter().filter(|(id, frame)| is_wanted(id, frame)).map(|(id, _)| id.clone()).collect()
    }

    /// A frame that has no world yet may be on its way to another process, and counts.
    pub(crate) fn has_frames_in_other_processes(&self) -> bool {
        let mut sessions = self.frames.values().map(|frame| frame.our_world.as_ref().map(|world| world.session.id()));
        let first = sessions.next();
        sessions.any(|session| Some(session) != first)
    }

    /// Yields the frame, then its parent, and so on, each with its id.
    pub(crate) fn ancestry<'a>(&'a self, frame: &'a str) -> impl Iterator<Item = (&'a str, &'a Frame)> {
        let with_id = |id: &'a str| Some((id, self.frames.get(id)?));
        std::iter::successors(with_id(frame), move |(_, frame)| with_id(frame.parent.as_deref()?))
    }

    pub(crate) fn site(&self, frame: &str) -> Site {
        self.ancestry(frame).find_map(|(_, frame)| frame.web_address()).map_or_else(Site::blank, |url| Site::of(&url))
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.lifecycle == Lifecycle::Closed
    }

    pub(crate) fn holds_a_secret(&self) -> bool {
        self.frames.values().any(|frame| frame.holds_a_secret)
    }

    pub(crate) fn asks_about_leaving(&self) -> bool {
        self.dialog.as_ref().is_some_and(Dialog::asks_about_leaving)
    }

    /// Returns why the tab has no page. A server's own error page, which has a status, counts as a page.
    pub(crate) fn load_failure(&self) -> Option<&str> {
        if self.http_status.is_none() { self.load_error.as_deref() } else { None }
    }

    /// Checks that what `frame` shows may be read and acted on.
    pub(crate) fn check_allowed(&self, frame: &str, policy: &NetworkPolicy) -> Result<(), Blocked> {
        self.ancestry(frame).try_for_each(|(_, frame)| frame.check_allowed(policy))
    }

    pub(crate) fn belongs_to_operator(&self, frame: &str) -> bool {
        self.ancestry(frame).any(|(_, frame)| frame.belongs_to_operator)
    }

    /// Whether the agent is told no more of `frame` than its site.
    pub(crate) fn is_hidden(&self, frame: &str, policy: &NetworkPolicy) -> bool {
        self.ancestry(frame).any(|(_, frame)| frame.belongs_to_operator && frame.check_address(policy).is_err())
    }

    pub(crate) fn url_for_agent(&self, frame: &str, policy: &NetworkPolicy) -> String {
        if self.is_hidden(frame, policy) {
            self.site(frame).to_string()
        } else {
            self.frames.get(frame).map(|frame| frame.url.clone()).unwrap_or_default()
        }
    }

    /// Keeps an event for the next reply. If there are too many, those about parts of the page go first.
    pub(crate) fn report(&mut self, event: TabEvent) {
        let is_minor = |event: &TabEvent| matches!(event, TabEvent::PartBlocked { .. });
        if !is_minor(&event) {
            self.activity += 1;
            self.expected = None;
        }
        self.has_met_download |= event.may_answer_download();
        self.events.retain(|earlier| *earlier != event);
        self.events.push_back(event);
        if self.events.len() > MAX_EVENTS {
            let least_important = self.events.iter().position(is_minor).unwrap_or(0);
            self.events.remove(least_important);
        }
    }

    pub(crate) fn end_send_watch(&mut self) {
        if self.send_watch == SendWatch::On {
            self.send_watch = SendWatch::Ended;
        }
    }
}

impl Frame {
    pub(crate) fn name(&self) -> String {
        format!("f{}", self.number)
    }

    pub(crate) fn web_address(&self) -> Option<Url> {
        match Url::parse(&self.url) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Some(url),
            Ok(_) | Err(_) => self.origin.clone(),
        }
    }

    pub(super) fn check_allowed(&self, policy: &NetworkPolicy) -> Result<(), Blocked> {
        if self.is_error_page { Ok(()) } else { self.check_address(policy) }
    }

    pub(super) fn check_address(&self, policy: &NetworkPolicy) -> Result<(), Blocked> {
        for address in self.origin.iter().chain(&self.unloaded_url) {
            policy.check_document(address)?;
        }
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
        let mut state = TabState::default();
        let moved = |number: usize| TabEvent::Navigated { url: number.to_string() };
        state.report(moved(0));
        state.report(TabEvent::PartBlocked { reason: String::new() });
        for number in 1..20 {
            state.report(moved(number));
        }
        assert_eq!(state.events, Vec::from_iter((0..20).map(moved)));
        state.report(moved(20));
        assert_eq!(state.events, Vec::from_iter((1..21).map(moved)));
    }

    #[test]
    fn a_popup_is_under_the_guards_of_its_opener() {
        let opener = TabState { is_tainted: true, send_watch: SendWatch::On, ..TabState::new("opener") };
        let popup = TabState::for_popup("popup", &opener);
        assert!(popup.is_tainted);
        assert!(popup.send_watch == SendWatch::On);
    }
}
