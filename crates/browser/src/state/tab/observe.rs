//! Handles Chromium's events about a tab: changes its state, fills the logs, and applies the guards.

use guichet_core::{policy::network::Blocked, text::cut};

use super::{
    Tab, dialogs,
    event::TabEvent,
    flow,
    privacy::{self, EventSource},
    screencast,
    state::{FileChooser, Frame, TabState},
    urls::destination_of,
};
use crate::{
    cdp::{
        Event, NetworkEvent, Session,
        dom::NodeRef,
        network::RequestWillBeSent,
        page::{
            self, Disposition, FileChooserMode, FileChooserOpened, FrameRequestedNavigation, Navigate,
            NavigatedWithinDocument, NavigationReason,
        },
        runtime::ExecutionContext,
        storage::OverrideQuotaForOrigin,
    },
    state::{
        chromium::memory::{MAX_PAGE_MIB, MAX_STORAGE_MIB},
        context::{Context, service_workers, taint},
        logs::console::{ConsoleEvent, ConsoleMessage},
    },
};

const MAX_SCHEME_CHARS: usize = 40;

/// `session` is the tab's own, or that of one of its frames in another process.
pub(crate) fn apply_event(tab: &Tab, session: Session, event: Event) {
    match event {
        Event::Network(event) => on_network_event(tab, &session, &event),
        Event::TargetCrashed => on_crash(tab, &session),

        Event::ExecutionContextCreated(event) => on_world_created(tab, session, &event.context),
        Event::ExecutionContextDestroyed(event) => {
            tab.update(|state| state.on_world_destroyed(&event.execution_context_unique_id));
        }
        Event::ExecutionContextsCleared => tab.update(|state| state.forget_worlds_of(&session)),

        Event::FrameAttached(event) => tab.update(|state| state.add_frame(&event.frame_id, &event.parent_frame_id)),
        Event::FrameDetached(event) => tab.update(|state| state.on_frame_detached(&event)),
        Event::FrameRequestedNavigation(event) => on_navigation_requested(tab, &event),
        Event::FrameStartedLoading(event) => tab.update(|state| state.on_started_loading(&event.frame_id)),
        Event::FrameStoppedLoading(event) => tab.update(|state| state.on_stopped_loading(&event.frame_id)),
        Event::DomContentLoaded if session == tab.session => tab.update(TabState::on_main_document_parsed),
        Event::FrameNavigated(event) => on_frame_navigated(tab, &session, &event.frame),
        Event::NavigatedWithinDocument(event) => on_navigated_within_document(tab, &event),
        // An opener may write its popup's page, which then has no address of its own.
        Event::DocumentOpened(event) if event.frame.id == tab.target_id => {
            tab.update(|state| state.has_had_a_page = true);
        }

        Event::DialogOpening(event) => dialogs::on_opening(tab, event),
        Event::DialogClosed => dialogs::on_closed(tab),
        Event::FileChooserOpened(event) => on_file_chooser_opened(tab, session, event),
        Event::ScreencastFrame(frame) => screencast::on_frame(tab, &session, frame),
        Event::WorkerRegistrationUpdated(event) => {
            if let Some(context) = tab.context() {
                service_workers::update_registrations(&context, event.registrations);
            }
        }

        Event::ConsoleApiCalled(call) => log_to_console(tab, session, ConsoleEvent::Call(call)),
        Event::ExceptionThrown(event) => log_to_console(tab, session, ConsoleEvent::Exception(event.exception_details)),
        Event::LogEntryAdded(event) => log_to_console(tab, session, ConsoleEvent::Entry(event.entry)),
        // The router handles the events that are not about one tab.
        _ => {}
    }
}

/// Logs a request of one of the tab's dedicated workers. Chromium tells only a worker how its own script arrived.
pub(crate) fn apply_worker_event(tab: &Tab, session: &Session, event: &NetworkEvent) {
    let Some(context) = tab.context() else { return };
    if let Some(request_id) = event.ended_request() {
        context.egress.request_ended(request_id);
    }
    if !privacy::are_worker_events_private(tab) {
        log_traffic(&context, tab, session, event);
    }
}

fn log_traffic(context: &Context, tab: &Tab, session: &Session, event: &NetworkEvent) {
    context.traffic.lock().record(&tab.id, session, event);
    if let NetworkEvent::ResponseReceived(event) = event {
        flow::note_response(tab, &context.egress, event);
    }
}

fn on_network_event(tab: &Tab, session: &Session, event: &NetworkEvent) {
    if let Some(context) = tab.context() {
        let source = event.frame_id().map_or(EventSource::Unstated, EventSource::Frame);
        if !privacy::is_private_event(tab, session, source) {
            log_traffic(&context, tab, session, event);
        }
        if let Some(request_id) = event.ended_request() {
            context.egress.request_ended(request_id);
            context.sends.note_request_ended(request_id);
        }
    }
    match event {
        NetworkEvent::RequestWillBeSent(event) => on_request_started(tab, event),
        NetworkEvent::WebSocketCreated(event) => vouch_for_host(tab, &event.url),
        NetworkEvent::ResponseReceived(event) => tab.update(|state| state.on_response(event)),
        NetworkEvent::LoadingFinished(event) => tab.update(|state| state.on_request_finished(&event.request_id)),
        NetworkEvent::LoadingFailed(event) => tab.update(|state| state.on_request_failed(event)),
        _ => {}
    }
}

fn on_request_started(tab: &Tab, event: &RequestWillBeSent) {
    if let Some(context) = tab.context()
        && let Some(destination) = destination_of(&event.request.url)
    {
        context.egress.request_started(&event.request_id, destination);
    }
    let is_of_a_present_document = tab.update(|state| {
        state.on_request_started(event);
        let frame = event.frame_id.as_ref().and_then(|id| state.frames.get(id));
        frame.is_some_and(|frame| frame.loader_id == event.loader_id)
    });
    if is_of_a_present_document {
        vouch_for_host(tab, &event.request.url);
    }
}

/// Tells the proxy that a page which the agent's code has not touched wants this host.
fn vouch_for_host(tab: &Tab, url: &str) {
    if !tab.state().is_tainted
        && let Some(context) = tab.context()
        && let Some(destination) = destination_of(url)
    {
        context.egress.vouch(&destination);
    }
}

fn log_to_console(tab: &Tab, session: Session, event: ConsoleEvent) {
    let source = match &event {
        ConsoleEvent::Call(call) => EventSource::ExecutionContext(call.execution_context_id),
        ConsoleEvent::Exception(thrown) => {
            thrown.execution_context_id.map_or(EventSource::Unstated, EventSource::ExecutionContext)
        }
        ConsoleEvent::Entry(_) => EventSource::AnyFrame,
    };
    if !privacy::is_private_event(tab, &session, source)
        && let Some(context) = tab.context()
    {
        let page = tab.state().main_frame().and_then(Frame::web_address);
        let message = ConsoleMessage::new(&tab.id, page, session, event);
        context.console.lock().push(message);
    }
}

fn on_file_chooser_opened(tab: &Tab, session: Session, event: FileChooserOpened) {
    let chooser = FileChooser {
        session,
        frame: event.frame_id,
        field: event.backend_node_id.map(NodeRef::BackendNodeId),
        takes_several: event.mode == FileChooserMode::SelectMultiple,
    };
    tab.update(|state| {
        state.file_chooser = Some(chooser);
        state.report(TabEvent::FileChooserOpened);
    });
}

fn on_world_created(tab: &Tab, session: Session, context: &ExecutionContext) {
    tab.update(|state| state.on_world_created(session, context));
    if context.aux_data.is_default {
        limit_storage(tab, &context.origin);
    }
}

/// A site's storage is in memory, outside the page's own process.
fn limit_storage(tab: &Tab, origin: &str) {
    if origin.starts_with("http") && tab.state().origin_with_quota != origin {
        tab.update(|state| origin.clone_into(&mut state.origin_with_quota));
        tab.session.send(OverrideQuotaForOrigin { origin, quota_size: MAX_STORAGE_MIB << 20 });
    }
}

fn on_crash(tab: &Tab, session: &Session) {
    let ran_out_of_memory = tab.context().is_some_and(|context| context.chromium.router.has_just_killed_for_memory());
    if ran_out_of_memory {
        tab.report(TabEvent::OutOfMemory { limit_mib: MAX_PAGE_MIB });
    }
    if *session == tab.session {
        tab.update(|state| state.on_crash(ran_out_of_memory));
        dialogs::resume_script_group(tab);
    }
    tab.update(|state| state.forget_worlds_of(session));
    session.abandon_calls();
}

fn on_navigation_requested(tab: &Tab, event: &FrameRequestedNavigation) {
    let url = &event.url;
    if let Some(context) = tab.context() {
        if event.reason == NavigationReason::FormSubmissionGet {
            context.sends.note_get_form(url);
        }
        if matches!(event.disposition, Disposition::NewTab | Disposition::NewWindow) && url.starts_with("http") {
            context.expect_popup_of(tab);
        }
    }
    match url.split(':').next().unwrap_or_default() {
        "http" | "https" | "about" | "blob" | "data" | "javascript" => {
            tab.update(|state| state.on_navigation_requested(event.disposition));
        }
        // A popup that is opened with no address stays blank.
        "" => {}
        // Chromium hands such an address to another program, and says no more of it.
        scheme => tab.report(TabEvent::blocked(url, Blocked::Scheme(cut(scheme, MAX_SCHEME_CHARS).to_owned()))),
    }
}

/// A page can arrive with no request to intercept, as from a service worker, so it is checked again here.
fn on_frame_navigated(tab: &Tab, session: &Session, arrived: &page::Frame) {
    let check = |frame: &mut Frame| {
        let verdict = frame.check_allowed(&tab.network.policy());
        frame.belongs_to_operator =
            tab.network.is_operator_driving() && frame.check_address(&tab.conversation.network()).is_err();
        verdict
    };
    let verdict = tab.update(|state| state.on_frame_navigated(session, arrived, check));
    let is_main_frame = arrived.id == tab.target_id;
    let url = arrived.full_url();
    if is_main_frame && let Some(context) = tab.context() {
        taint::note_new_page(&context, tab);
        context.traffic.lock().note_new_page(&tab.id, &arrived.loader_id);
        if verdict.is_ok() && !arrived.is_error_page() && url != "about:blank" && !privacy::is_private(tab) {
            context.records.history.lock().add_visit(&tab.id, &url);
        }
    }
    if let Err(blocked) = verdict {
        session.send(Navigate { url: "about:blank", frame_id: Some(&arrived.id) });
        if is_main_frame {
            tab.report_instead_of_page(TabEvent::blocked(&url, blocked));
        } else {
            tab.report(TabEvent::blocked_part(&blocked));
        }
    }
}

fn on_navigated_within_document(tab: &Tab, event: &NavigatedWithinDocument) {
    let has_moved = tab.update(|state| state.on_navigated_within_document(&event.frame_id, &event.url));
    if has_moved && !privacy::is_private(tab) {
        tab.update(|state| state.report_navigation(&event.url));
        if let Some(context) = tab.context() {
            context.records.history.lock().add_visit(&tab.id, &event.url);
        }
    }
}
