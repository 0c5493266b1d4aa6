//! How each of Chromium's events changes a tab's state. Nothing here reaches beyond that state; `observe.rs` does.

use guichet_core::policy::network::Blocked;
use url::Url;

use super::{
    event::TabEvent,
    state::{Expected, Frame, Lifecycle, Loading, NextPage, TabState, World},
    urls::short_url,
};
use crate::{
    cdp::{
        Session,
        network::{LoadingFailed, RequestWillBeSent, ResourceType, ResponseReceived},
        page::{self, DetachReason, Disposition, FrameDetached},
        runtime::ExecutionContext,
    },
    state::{chromium::target_setup::OUR_WORLD_NAME, sends::may_change_something},
};

const MAX_PENDING_REQUESTS: usize = 1000;

impl TabState {
    pub(crate) fn add_frame(&mut self, id: &str, parent: &str) {
        if !self.frames.contains_key(id) {
            self.last_frame_number += 1;
            let frame = Frame { number: self.last_frame_number, parent: Some(parent.to_owned()), ..Frame::default() };
            self.frames.insert(id.to_owned(), frame);
        }
    }

    pub(super) fn on_frame_detached(&mut self, event: &FrameDetached) {
        let id = &event.frame_id;
        if event.reason != DetachReason::Swap && *id != self.main_frame_id {
            self.remove_frames_within(id);
            self.frames.remove(id);
            self.pending_requests.remove(id);
        }
    }

    fn remove_frames_within(&mut self, outer: &str) {
        for id in self.frame_ids(|id, _| self.ancestry(id).skip(1).any(|(ancestor, _)| ancestor == outer)) {
            self.frames.remove(&id);
        }
    }

    pub(super) fn on_world_created(&mut self, session: Session, context: &ExecutionContext) {
        let Some(frame) = context.aux_data.frame_id.as_ref().and_then(|id| self.frames.get_mut(id)) else { return };
        let world = World { session, unique_id: context.unique_id.as_str().into(), id: context.id };
        if context.aux_data.is_default {
            frame.origin = Url::parse(&context.origin).ok().filter(|url| url.origin().is_tuple());
            frame.page_world = Some(world);
        } else if context.name == OUR_WORLD_NAME {
            frame.our_world = Some(world);
            frame.refs.clear();
        }
    }

    pub(super) fn on_world_destroyed(&mut self, unique_id: &str) {
        self.forget_worlds(|world| *world.unique_id == *unique_id);
    }

    pub(crate) fn forget_worlds_of(&mut self, session: &Session) {
        self.forget_worlds(|world| world.session == *session);
    }

    fn forget_worlds(&mut self, is_gone: impl Fn(&World) -> bool) {
        for frame in self.frames.values_mut() {
            frame.page_world.take_if(|world| is_gone(world));
            if frame.our_world.take_if(|world| is_gone(world)).is_some() {
                frame.refs.clear();
            }
        }
    }

    pub(super) fn on_crash(&mut self, ran_out_of_memory: bool) {
        self.lifecycle = Lifecycle::Crashed;
        self.ran_out_of_memory = ran_out_of_memory;
        self.dialog = None;
        self.loading = Loading::Done;
    }

    pub(super) fn on_navigation_requested(&mut self, disposition: Disposition) {
        self.activity += 1;
        let is_first_here = disposition == Disposition::CurrentTab && self.next_page.is_none();
        self.expected = if is_first_here { Some(Expected::Navigation) } else { None };
    }

    /// Notes that "Leave this page?" has been accepted, so that the reply waits for the move that it held up.
    pub(crate) fn on_leaving_accepted(&mut self) {
        if self.loading == Loading::Started {
            self.begin_loading();
        } else {
            self.expected = Some(Expected::Navigation);
        }
    }

    pub(super) fn on_started_loading(&mut self, frame: &str) {
        self.expected = None;
        if frame == self.main_frame_id {
            self.begin_loading();
        } else {
            self.add_pending_request(frame);
        }
    }

    pub(super) fn on_stopped_loading(&mut self, frame: &str) {
        if self.next_page.is_none() {
            self.expected = None;
        }
        if frame == self.main_frame_id {
            self.loading = Loading::Done;
            self.next_page = None;
        } else {
            self.pending_requests.remove(frame);
        }
    }

    pub(super) fn on_main_document_parsed(&mut self) {
        if self.loading == Loading::Started && self.next_page.is_none() {
            self.loading = Loading::Parsed;
        }
    }

    fn begin_loading(&mut self) {
        self.loading = Loading::Started;
        self.loads += 1;
        self.activity += 1;
    }

    /// Replaces a frame's document. `check` says whether the new one is allowed, and its verdict is returned.
    pub(super) fn on_frame_navigated(
        &mut self,
        session: &Session,
        arrived: &page::Frame,
        check: impl FnOnce(&mut Frame) -> Result<(), Blocked>,
    ) -> Result<(), Blocked> {
        if let Some(parent) = &arrived.parent_id {
            self.add_frame(&arrived.id, parent);
        }
        self.expected = None;
        self.remove_frames_within(&arrived.id);
        let url = arrived.full_url();
        let old = self.frames.remove(&arrived.id).unwrap_or_default();
        let keeps_worlds = keeps_worlds(&old, session);
        let mut frame = Frame {
            number: old.number,
            parent: old.parent,
            url: url.clone(),
            is_error_page: arrived.is_error_page(),
            loader_id: arrived.loader_id.clone(),
            ..Frame::default()
        };
        if old.loader_id != frame.loader_id {
            frame.sends_of_last_document = old.sends;
        }
        if keeps_worlds {
            frame.origin = old.origin;
            frame.page_world = old.page_world;
            frame.our_world = old.our_world;
        }
        let verdict = check(&mut frame);
        if url == "about:blank" {
            frame.unloaded_url = old.unloading_url;
        }
        self.frames.insert(arrived.id.clone(), frame);

        if arrived.id == self.main_frame_id {
            self.begin_page(arrived.is_error_page());
            if verdict.is_ok() {
                self.has_had_a_page |= url != "about:blank";
                self.report_navigation(&url);
            }
        }
        verdict
    }

    fn begin_page(&mut self, is_error_page: bool) {
        let page = self.next_page.take().unwrap_or_default();
        self.http_status = page.http_status;
        self.was_posted = page.is_posted;
        if !is_error_page {
            self.load_error = None;
        }
        self.lifecycle = Lifecycle::Open;
        self.dialog = None;
        self.paused_by = None;
        self.pending_requests.clear();
    }

    /// Returns whether the tab's own address has changed.
    pub(super) fn on_navigated_within_document(&mut self, frame_id: &str, url: &str) -> bool {
        self.expected = None;
        let Some(frame) = self.frames.get_mut(frame_id) else { return false };
        let has_changed = frame.url != url;
        url.clone_into(&mut frame.url);
        has_changed && frame_id == self.main_frame_id
    }

    /// A reply tells only of the last address.
    pub(super) fn report_navigation(&mut self, url: &str) {
        self.events.retain(|event| !matches!(event, TabEvent::Navigated { .. }));
        self.report(TabEvent::Navigated { url: short_url(url) });
    }

    pub(super) fn on_request_started(&mut self, event: &RequestWillBeSent) {
        if may_change_something(&event.request)
            && let Some(frame) = event.frame_id.as_ref().and_then(|id| self.frames.get_mut(id))
            && frame.loader_id == event.loader_id
        {
            frame.sends.push(event.request_id.clone());
        }
        match event.resource_type {
            Some(ResourceType::Document) if event.frame_id.as_ref() == Some(&self.main_frame_id) => {
                let is_posted = event.request.method != "GET";
                self.next_page =
                    Some(NextPage { request_id: event.request_id.clone(), is_posted, ..NextPage::default() });
                self.begin_loading();
            }
            // A worker's script has no loader, and its end is told to the worker.
            Some(ResourceType::Fetch | ResourceType::Xhr | ResourceType::Script) if !event.loader_id.is_empty() => {
                self.add_pending_request(&event.request_id);
            }
            _ => {}
        }
    }

    fn add_pending_request(&mut self, id: &str) {
        self.activity += 1;
        if self.pending_requests.len() < MAX_PENDING_REQUESTS {
            self.pending_requests.insert(id.to_owned(), self.activity);
        }
    }

    pub(super) fn on_response(&mut self, event: &ResponseReceived) {
        if let Some(page) = &mut self.next_page
            && page.request_id == event.request_id
        {
            page.http_status = event.response.status.try_into().ok();
        } else if event.response.mime_type == "text/event-stream" {
            // A stream of events never ends, so no reply waits for it.
            self.pending_requests.remove(&event.request_id);
        }
    }

    pub(super) fn on_request_finished(&mut self, request_id: &str) {
        self.pending_requests.remove(request_id);
    }

    pub(super) fn on_request_failed(&mut self, event: &LoadingFailed) {
        self.pending_requests.remove(&event.request_id);
        let Some(page) = self.next_page.as_ref().filter(|page| page.request_id == event.request_id) else { return };
        if !event.canceled {
            self.load_error = Some(event.error_text.clone());
        } else if page.http_status == Some(200) {
            // An answer that gives no page is a download.
            let has_begun = self.events.iter().any(TabEvent::may_answer_download);
            self.expected = if has_begun { None } else { Some(Expected::Download) };
        }
    }
}

/// The first page of a popup or a frame takes over the window of the blank one, if both have the same origin. Chromium
/// then tells of no new worlds. Otherwise it has said by now that the old ones are gone, or are in another process.
fn keeps_worlds(old: &Frame, session: &Session) -> bool {
    let is_blank = matches!(old.url.as_str(), "" | "about:blank");
    is_blank && old.page_world.as_ref().is_some_and(|world| world.session == *session)
}

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;
    use serde_json::{Value, json};

    use super::*;
    use crate::cdp::transport;

    const MAIN: &str = "main";
    const URL: &str = "https://a.example/";

    fn event<T: DeserializeOwned>(json: Value) -> T {
        serde_json::from_str(&json.to_string()).unwrap()
    }

    fn session() -> Session {
        transport::connect(tokio::io::sink()).0
    }

    fn start_request(state: &mut TabState, kind: &str, method: &str, loader: &str) {
        let request = json!({"url": URL, "method": method, "headers": {}});
        state.on_request_started(&event(json!({
            "requestId": "R", "loaderId": loader, "request": request, "timestamp": 1, "wallTime": 1,
            "type": kind, "frameId": MAIN,
        })));
    }

    fn respond(state: &mut TabState, status: u16, mime_type: &str) {
        let response = json!({"url": URL, "status": status, "headers": {}, "mimeType": mime_type});
        state.on_response(&event(json!({"requestId": "R", "type": "Other", "response": response})));
    }

    fn fail_request(state: &mut TabState, is_canceled: bool) {
        let failure = json!({"requestId": "R", "timestamp": 2, "errorText": "net::ERR", "canceled": is_canceled});
        state.on_request_failed(&event(failure));
    }

    fn navigate(state: &mut TabState, verdict: Result<(), Blocked>) {
        let frame = event(json!({"id": MAIN, "loaderId": "L", "url": URL}));
        let is_allowed = verdict.is_ok();
        assert_eq!(state.on_frame_navigated(&session(), &frame, |_| verdict).is_ok(), is_allowed);
    }

    fn create_worlds(state: &mut TabState) {
        for (name, is_default) in [("", true), (OUR_WORLD_NAME, false)] {
            let aux_data = json!({"frameId": MAIN, "isDefault": is_default});
            let context = json!({"id": 1, "uniqueId": name, "origin": URL, "name": name, "auxData": aux_data});
            state.on_world_created(session(), &event(context));
        }
    }

    fn with_nested_frames() -> TabState {
        let mut state = TabState::new(MAIN);
        state.add_frame("outer", MAIN);
        state.add_frame("inner", "outer");
        state
    }

    #[test]
    fn a_new_page_takes_its_status_and_method_from_its_request() {
        let mut state = TabState::new(MAIN);
        start_request(&mut state, "Document", "POST", "L");
        respond(&mut state, 201, "text/html");
        navigate(&mut state, Ok(()));
        assert_eq!((state.http_status, state.was_posted, state.next_page.is_some()), (Some(201), true, false));
        assert_eq!(state.events, [TabEvent::Navigated { url: URL.to_owned() }]);
    }

    #[test]
    fn a_page_that_is_not_allowed_is_not_reported_as_reached() {
        let mut state = TabState::new(MAIN);
        navigate(&mut state, Err(Blocked::NoHost));
        assert_eq!(state.events, []);
        assert!(!state.has_had_a_page);
    }

    #[test]
    fn the_old_page_being_parsed_is_not_taken_for_the_next() {
        let mut state = TabState::new(MAIN);
        start_request(&mut state, "Document", "GET", "L");
        state.on_main_document_parsed();
        assert_eq!(state.loading, Loading::Started);
        navigate(&mut state, Ok(()));
        state.on_main_document_parsed();
        assert_eq!(state.loading, Loading::Parsed);
    }

    #[test]
    fn a_failed_request_for_the_page_is_its_load_error() {
        let mut state = TabState::new(MAIN);
        start_request(&mut state, "Document", "GET", "L");
        fail_request(&mut state, false);
        assert_eq!(state.load_failure(), Some("net::ERR"));
    }

    #[test]
    fn an_answer_that_gives_no_page_is_expected_to_be_a_download() {
        let mut state = TabState::new(MAIN);
        start_request(&mut state, "Document", "GET", "L");
        respond(&mut state, 200, "application/zip");
        fail_request(&mut state, true);
        assert_eq!((state.expected, state.load_error), (Some(Expected::Download), None));
    }

    #[test]
    fn only_a_page_s_requests_for_data_or_scripts_are_waited_for() {
        let is_awaited = |(kind, loader)| {
            let mut state = TabState::new(MAIN);
            start_request(&mut state, kind, "GET", loader);
            state.pending_requests.contains_key("R")
        };
        let requests = [("Fetch", "L"), ("XHR", "L"), ("Script", "L"), ("Script", ""), ("Image", "L")];
        assert_eq!(requests.map(is_awaited), [true, true, true, false, false]);
    }

    #[test]
    fn a_send_stays_that_of_the_document_which_began_it() {
        let is_of_last_document = |loader| {
            let mut state = TabState::new(MAIN);
            "old".clone_into(&mut state.frames.get_mut(MAIN).unwrap().loader_id);
            start_request(&mut state, "Other", "POST", loader);
            navigate(&mut state, Ok(()));
            state.frames[MAIN].sends_of_last_document.items == ["R"]
        };
        assert_eq!(["old", "L", ""].map(is_of_last_document), [true, false, false]);
    }

    #[test]
    fn a_stream_of_events_is_not_waited_for() {
        let mut state = TabState::new(MAIN);
        start_request(&mut state, "Fetch", "GET", "L");
        respond(&mut state, 200, "text/event-stream");
        assert!(state.pending_requests.is_empty());
    }

    #[test]
    fn a_removed_frame_takes_the_frames_within_it_along() {
        let mut state = with_nested_frames();
        state.on_frame_detached(&event(json!({"frameId": "outer", "reason": "remove"})));
        assert_eq!(state.frame_ids(|_, _| true), [MAIN]);
    }

    #[test]
    fn a_frame_that_moves_to_another_process_stays() {
        let mut state = with_nested_frames();
        state.on_frame_detached(&event(json!({"frameId": "outer", "reason": "swap"})));
        assert_eq!(state.frames.len(), 3);
    }

    #[test]
    fn only_the_first_page_keeps_the_worlds_of_the_blank_one() {
        let mut state = TabState::new(MAIN);
        create_worlds(&mut state);
        navigate(&mut state, Ok(()));
        assert!(state.frames[MAIN].our_world.is_some());
        navigate(&mut state, Ok(()));
        assert!(state.frames[MAIN].our_world.is_none());
    }

    #[test]
    fn refs_go_with_our_world() {
        let mut state = TabState::new(MAIN);
        create_worlds(&mut state);
        state.frames.get_mut(MAIN).unwrap().refs.push(1..5);
        state.on_world_destroyed(OUR_WORLD_NAME);
        assert_eq!(state.frames[MAIN].refs, []);
    }

    #[test]
    fn a_new_page_revives_a_crashed_tab() {
        let mut state = TabState::new(MAIN);
        state.on_crash(false);
        navigate(&mut state, Ok(()));
        assert_eq!(state.lifecycle, Lifecycle::Open);
    }
}
