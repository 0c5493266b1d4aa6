//! Applies Chromium's events to a tab's state.

use guichet_core::{network::domain::Destination, policy::network::Blocked, text::cut};
use serde_json::{Value, json};
use url::Url;

use super::{
    Tab,
    state::{Chooser, Frame, Life, Loading, NextPage, State, World},
};
use crate::{
    page::script,
    state::{
        chromium::{
            cdp::{Notice, Session, text},
            memory::{MAX_PAGE_MIB, MAX_STORAGE_MIB},
        },
        logs::console::Message,
        tab::event::{Event, short_url},
    },
};

const MAX_REQUESTS: usize = 1000;

impl Tab {
    pub(crate) fn observe(&self, notice: &Notice<'_>) {
        let Some(session) = notice.session else { return };
        let apply: fn(&Self, Session, &Value) = match notice.method {
            "Runtime.executionContextCreated" => Self::world_created,
            "Runtime.executionContextDestroyed" => |tab, _, params| {
                let id = text(&params["executionContextUniqueId"]);
                tab.change(|state| state.forget_worlds(|world| *world.unique_id == *id));
            },
            "Runtime.executionContextsCleared" => return self.forget_session(session),
            "Inspector.targetCrashed" => Self::crashed,
            "Page.frameAttached" => {
                |tab, _, params| tab.add_remote_frame(text(&params["frameId"]), params["parentFrameId"].as_str())
            }
            "Page.frameDetached" => Self::frame_detached,
            "Page.frameRequestedNavigation" => Self::navigation_requested,
            "Page.frameStartedLoading" => |tab, _, params| tab.frame_loading(params, Loading::Started),
            "Page.frameStoppedLoading" => |tab, _, params| tab.frame_loading(params, Loading::Done),
            "Page.domContentEventFired" => Self::parsed,
            "Page.frameNavigated" => Self::frame_navigated,
            "Page.navigatedWithinDocument" => Self::address_changed,
            "Page.javascriptDialogOpening" => |tab, _, params| tab.dialog_opening(params),
            "Page.javascriptDialogClosed" => |tab, _, _| tab.dialog_closed(),
            "Page.documentOpened" => Self::document_opened,
            "Page.fileChooserOpened" => Self::chooser_opened,
            "ServiceWorker.workerRegistrationUpdated" => {
                |tab, _, params| tab.context().into_iter().for_each(|context| context.note_service_workers(params))
            }
            "Page.screencastFrame" => Self::frame_cast,
            "Runtime.consoleAPICalled" | "Runtime.exceptionThrown" | "Log.entryAdded" => Self::logged,
            "Network.requestWillBeSent" => Self::request_started,
            "Network.webSocketCreated" => |tab, _, params| tab.vouch(text(&params["url"])),
            "Network.responseReceived" => Self::response_received,
            "Network.loadingFinished" | "Network.loadingFailed" => Self::request_ended,
            method if is_logged_traffic(method) => |_, _, _| {},
            _ => return,
        };
        let session = self.session.child(session);
        let params = notice.params();
        if notice.method.starts_with("Network.")
            && !self.is_private_event(&session, &params)
            && let Some(context) = self.context()
        {
            context.traffic.lock().observe(&self.id, &session, notice.method, &params);
            if notice.method == "Network.responseReceived" {
                self.note_response(&context.egress, &params);
            }
        }
        apply(self, session, &params);
    }

    /// An opener may write its popup's page, which then has no address of its own.
    fn document_opened(&self, _: Session, params: &Value) {
        if params["frame"]["id"] == self.target {
            self.change(|state| state.has_had_a_page = true);
        }
    }

    fn logged(&self, session: Session, params: &Value) {
        if self.is_private_event(&session, params) {
            return;
        }
        let page = self.state().frames.get(&self.target).and_then(Frame::web_address);
        self.context().inspect(|context| context.console.lock().push(Message::read(&self.id, page, session, params)));
    }

    fn chooser_opened(&self, session: Session, params: &Value) {
        let frame = text(&params["frameId"]).to_owned();
        let node = json!({"backendNodeId": params["backendNodeId"]});
        self.change(|state| {
            state.chooser = Some(Chooser { session, frame, node, takes_several: params["mode"] == "selectMultiple" });
            state.report(Event::FileChooserOpened);
        });
    }

    fn navigation_requested(&self, _: Session, params: &Value) {
        let url = text(&params["url"]);
        if params["reason"] == "formSubmissionGet" {
            self.context().inspect(|context| context.sends.note_form(url));
        }
        if matches!(text(&params["disposition"]), "newTab" | "newWindow") && url.starts_with("http") {
            self.context().inspect(|context| context.expect_popup_of(self));
        }
        match url.split(':').next().unwrap_or_default() {
            "http" | "https" | "about" | "blob" | "data" | "javascript" => self.change(|state| {
                state.stirs += 1;
                state.is_expecting = params["disposition"] == "currentTab" && state.next_page.is_none();
            }),
            // A popup that is opened with no address stays blank.
            "" => {}
            // Chromium hands such an address to another program, and says no more of it.
            scheme => self.report(Event::blocked(url, Blocked::Scheme(cut(scheme, 40).to_owned()))),
        }
    }

    fn world_created(&self, session: Session, params: &Value) {
        let context = &params["context"];
        let number = context["id"].as_i64().unwrap_or_default();
        let world = Some(World { session, unique_id: text(&context["uniqueId"]).into(), number });
        self.change(|state| match state.frames.get_mut(text(&context["auxData"]["frameId"])) {
            Some(frame) if context["auxData"]["isDefault"] == true => {
                frame.origin = Url::parse(text(&context["origin"])).ok().filter(|url| url.origin().is_tuple());
                frame.page_world = world;
            }
            Some(frame) if context["name"] == script::WORLD => (frame.our_world, frame.refs) = (world, Vec::new()),
            _ => {}
        });
        if context["auxData"]["isDefault"] == true {
            self.limit_storage(text(&context["origin"]));
        }
    }

    /// A site's storage is in memory, outside the page's own process.
    fn limit_storage(&self, origin: &str) {
        if origin.starts_with("http") && self.state().limited_origin != origin {
            self.change(|state| origin.clone_into(&mut state.limited_origin));
            let quota = json!({"origin": origin, "quotaSize": MAX_STORAGE_MIB << 20});
            self.session.send("Storage.overrideQuotaForOrigin", quota);
        }
    }

    fn crashed(&self, session: Session, _: &Value) {
        let ran_out_of_memory = self.context().is_some_and(|it| it.chromium.router.has_just_killed_for_memory());
        if ran_out_of_memory {
            self.report(Event::OutOfMemory { limit_mib: MAX_PAGE_MIB });
        }
        if session.id == self.session.id {
            self.change(|state| {
                state.life = Life::Crashed;
                state.ran_out_of_memory = ran_out_of_memory;
                state.dialog = None;
                state.loading = Loading::Done;
            });
            self.resume_script_group();
        }
        self.forget_session(session.id.as_deref().unwrap_or_default());
        session.abandon_calls();
    }

    fn frame_detached(&self, _: Session, params: &Value) {
        let id = text(&params["frameId"]);
        // A frame that is swapped has only moved to another process.
        if params["reason"] != "swap" && id != self.target {
            self.change(|state| {
                state.remove_frames_within(id);
                state.frames.remove(id);
                state.requests.remove(id);
            });
        }
    }

    fn frame_loading(&self, params: &Value, loading: Loading) {
        let id = text(&params["frameId"]);
        self.change(|state| state.is_expecting &= loading == Loading::Done && state.next_page.is_some());
        self.change(|state| match loading {
            Loading::Done if id == self.target => (state.loading, state.next_page) = (loading, None),
            _ if id == self.target => state.begin_loading(),
            Loading::Done => drop(state.requests.remove(id)),
            _ => await_request(state, id),
        });
    }

    fn parsed(&self, session: Session, _: &Value) {
        self.change(|state| {
            if session.id == self.session.id && state.loading == Loading::Started && state.next_page.is_none() {
                state.loading = Loading::Parsed;
            }
        });
    }

    /// A page can arrive with no request to intercept, from a service worker for one, so it is checked again here.
    fn frame_navigated(&self, session: Session, params: &Value) {
        let arrived = &params["frame"];
        let id = text(&arrived["id"]);
        let failed_url = arrived["unreachableUrl"].as_str();
        let url = failed_url.unwrap_or(text(&arrived["url"])).to_owned() + text(&arrived["urlFragment"]);
        if let Some(parent) = arrived["parentId"].as_str() {
            self.add_remote_frame(id, Some(parent));
        }
        let verdict = self.change(|state| {
            state.is_expecting = false;
            state.remove_frames_within(id);
            let old = state.frames.remove(id).unwrap_or_default();
            let keeps_worlds = keeps_worlds(&old, &session);
            let mut frame = Frame {
                number: old.number,
                parent: old.parent,
                url: url.clone(),
                is_error_page: failed_url.is_some(),
                loader: text(&arrived["loaderId"]).to_owned(),
                ..Frame::default()
            };
            if keeps_worlds {
                frame.origin = old.origin;
                frame.page_world = old.page_world;
                frame.our_world = old.our_world;
            }
            let verdict = frame.check(&self.network.policy());
            frame.is_the_operators =
                self.network.is_operator_driving() && frame.check_address(&self.conversation.network()).is_err();
            frame.unloaded = old.unloading.filter(|_| url == "about:blank");
            state.frames.insert(id.to_owned(), frame);
            if id == self.target {
                let page = state.next_page.take().unwrap_or_default();
                (state.status, state.was_posted) = (page.status, page.is_posted);
                state.load_error.take_if(|_| failed_url.is_none());
                (state.life, state.dialog) = (Life::Open, None);
                state.paused_by = None;
                state.requests.clear();
                if verdict.is_ok() {
                    state.has_had_a_page |= url != "about:blank";
                    report_navigation(state, &url);
                }
            }
            verdict
        });
        if id == self.target
            && let Some(context) = self.context.upgrade()
        {
            context.page_replaced(self);
            context.traffic.lock().leave_page(&self.id, text(&arrived["loaderId"]));
            if verdict.is_ok() && failed_url.is_none() && url != "about:blank" && !self.is_private() {
                context.lasting.history.lock().visit(&self.id, &url);
            }
        }
        if let Err(blocked) = verdict {
            session.send("Page.navigate", json!({"url": "about:blank", "frameId": id}));
            if id == self.target {
                self.report_or_withdraw(Event::blocked(&url, blocked))
            } else {
                self.report(Event::blocked_part(&blocked))
            }
        }
    }

    fn address_changed(&self, _: Session, params: &Value) {
        let id = text(&params["frameId"]);
        let url = text(&params["url"]);
        let old_url = self.change(|state| {
            state.is_expecting = false;
            Some(std::mem::replace(&mut state.frames.get_mut(id)?.url, url.to_owned()))
        });
        if id == self.target && old_url.is_some_and(|old_url| old_url != url) && !self.is_private() {
            self.change(|state| report_navigation(state, url));
            self.context().inspect(|context| context.lasting.history.lock().visit(&self.id, url));
        }
    }

    fn request_started(&self, _: Session, params: &Value) {
        let id = text(&params["requestId"]);
        let frame = text(&params["frameId"]);
        let destination = Url::parse(text(&params["request"]["url"])).ok().as_ref().and_then(Destination::of);
        if let Some((context, destination)) = self.context().zip(destination) {
            context.egress.request_started(id, destination);
        }
        let is_of_a_present_document = self.change(|state| {
            match text(&params["type"]) {
                "Document" if frame == self.target => {
                    let is_posted = params["request"]["method"] != "GET";
                    state.next_page = Some(NextPage { request: id.to_owned(), is_posted, ..NextPage::default() });
                    state.begin_loading();
                }
                // A worker's script has no loader, and its end is told to the worker.
                "Fetch" | "XHR" | "Script" if params["loaderId"] != "" => await_request(state, id),
                _ => {}
            }
            state.frames.get(frame).is_some_and(|frame| params["loaderId"] == frame.loader)
        });
        if is_of_a_present_document {
            self.vouch(text(&params["request"]["url"]));
        }
    }

    fn vouch(&self, url: &str) {
        if !self.state().is_tainted
            && let Some(context) = self.context.upgrade()
            && let Some(destination) = Url::parse(url).ok().as_ref().and_then(Destination::of)
        {
            context.egress.vouch(&destination);
        }
    }

    fn response_received(&self, _: Session, params: &Value) {
        let id = text(&params["requestId"]);
        let response = &params["response"];
        self.change(|state| {
            if let Some(page) = state.next_page.as_mut().filter(|page| page.request == id) {
                page.status = response["status"].as_u64().and_then(|status| status.try_into().ok());
            } else if response["mimeType"] == "text/event-stream" {
                state.requests.remove(id);
            }
        });
    }

    fn request_ended(&self, _: Session, params: &Value) {
        let id = text(&params["requestId"]);
        if let Some(context) = self.context() {
            context.egress.request_ended(id);
            context.sends.note_request_ended(id);
        }
        self.change(|state| {
            state.requests.remove(id);
            let Some((error, page)) = params["errorText"].as_str().zip(state.next_page.as_ref()) else { return };
            if page.request == id && params["canceled"] != true {
                state.load_error = Some(error.to_owned());
            } else if page.request == id && page.status == Some(200) {
                // An answer that gives no page is a download.
                state.is_expecting = !state.events.iter().any(|event| matches!(event, Event::Download(_)));
            }
        });
    }
}

pub(super) fn is_logged_traffic(method: &str) -> bool {
    let Some(name) = method.strip_prefix("Network.") else { return false };
    ["requestWillBeSent", "responseReceived", "loadingF", "webSocket"].iter().any(|start| name.starts_with(start))
}

/// The first page of a popup or a frame takes over the window of the blank one, if both have the same origin. Chromium
/// then tells of no new worlds. Otherwise it has said by now that the old ones are gone, or they are in another process.
fn keeps_worlds(old: &Frame, session: &Session) -> bool {
    let is_blank = matches!(old.url.as_str(), "" | "about:blank");
    is_blank && old.page_world.as_ref().is_some_and(|world| world.session.id == session.id)
}

fn await_request(state: &mut State, id: &str) {
    state.stirs += 1;
    if state.requests.len() < MAX_REQUESTS {
        state.requests.insert(id.to_owned(), state.stirs);
    }
}

fn report_navigation(state: &mut State, url: &str) {
    state.events.retain(|event| !matches!(event, Event::Navigated { .. }));
    state.report(Event::Navigated { url: short_url(url) });
}
