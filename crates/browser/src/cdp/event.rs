//! The events that we listen to, each under its name in the protocol.

use serde_json::value::RawValue;

use super::{browser, fetch, log, network, page, runtime, service_worker, session::describe_without_content, target};

pub(crate) enum Event {
    DownloadWillBegin(browser::DownloadWillBegin),
    DownloadProgress(browser::DownloadProgress),

    RequestPaused(fetch::RequestPaused),
    AuthRequired(fetch::AuthRequired),

    AttachedToTarget(target::AttachedToTarget),
    DetachedFromTarget(target::DetachedFromTarget),
    TargetCrashed,

    ExecutionContextCreated(runtime::ExecutionContextCreated),
    ExecutionContextDestroyed(runtime::ExecutionContextDestroyed),
    ExecutionContextsCleared,
    ConsoleApiCalled(runtime::ConsoleApiCalled),
    ExceptionThrown(runtime::ExceptionThrown),
    LogEntryAdded(log::EntryAdded),

    FrameAttached(page::FrameAttached),
    FrameDetached(page::FrameDetached),
    FrameRequestedNavigation(page::FrameRequestedNavigation),
    FrameStartedLoading(page::FrameLoading),
    FrameStoppedLoading(page::FrameLoading),
    FrameNavigated(page::NewDocument),
    NavigatedWithinDocument(page::NavigatedWithinDocument),
    DocumentOpened(page::NewDocument),
    DomContentLoaded,
    DialogOpening(page::DialogOpening),
    DialogClosed,
    FileChooserOpened(page::FileChooserOpened),
    ScreencastFrame(page::ScreencastFrame),

    WorkerRegistrationUpdated(service_worker::RegistrationUpdated),
    Network(NetworkEvent),

    /// Chromium waits for an answer to these, so they are passed on even when they cannot be read.
    MalformedRequestPaused(fetch::PausedRequestId),
    MalformedAuthRequired(fetch::PausedRequestId),
    MalformedAttachedToTarget(target::AttachedTargetId),
    /// Chromium waits for an answer, and not even the id of what waits can be read.
    Unanswerable,
}

pub(crate) enum NetworkEvent {
    RequestWillBeSent(Box<network::RequestWillBeSent>),
    RequestWireHeaders(network::WireHeaders),
    ResponseReceived(network::ResponseReceived),
    ResponseWireHeaders(network::WireHeaders),
    LoadingFinished(network::LoadingFinished),
    LoadingFailed(network::LoadingFailed),
    WebSocketCreated(network::WebSocketCreated),
    WebSocketHandshakeRequest(network::WebSocketHandshakeRequest),
    WebSocketHandshakeResponse(network::WebSocketHandshakeResponse),
    WebSocketFrameSent(network::WebSocketFrameEvent),
    WebSocketFrameReceived(network::WebSocketFrameEvent),
    WebSocketFrameError(network::WebSocketFrameError),
    WebSocketClosed(network::WebSocketClosed),
}

impl Event {
    /// Returns `None` for an event that we do not use, whose parameters are then never read.
    pub(super) fn parse(method: &str, params: &RawValue) -> Option<Self> {
        parse_event(method, params.get()).unwrap_or_else(|error| {
            tracing::warn!(method, cause = describe_without_content(&error), "An event from Chromium cannot be read.");
            parse_awaited_id(method, params.get())
        })
    }
}

fn parse_event(method: &str, params: &str) -> serde_json::Result<Option<Event>> {
    use serde_json::from_str as parse;
    Ok(Some(match method {
        "Browser.downloadWillBegin" => Event::DownloadWillBegin(parse(params)?),
        "Browser.downloadProgress" => Event::DownloadProgress(parse(params)?),
        "Fetch.requestPaused" => Event::RequestPaused(parse(params)?),
        "Fetch.authRequired" => Event::AuthRequired(parse(params)?),
        "Target.attachedToTarget" => Event::AttachedToTarget(parse(params)?),
        "Target.detachedFromTarget" => Event::DetachedFromTarget(parse(params)?),
        "Inspector.targetCrashed" => Event::TargetCrashed,
        "Runtime.executionContextCreated" => Event::ExecutionContextCreated(parse(params)?),
        "Runtime.executionContextDestroyed" => Event::ExecutionContextDestroyed(parse(params)?),
        "Runtime.executionContextsCleared" => Event::ExecutionContextsCleared,
        "Runtime.consoleAPICalled" => Event::ConsoleApiCalled(parse(params)?),
        "Runtime.exceptionThrown" => Event::ExceptionThrown(parse(params)?),
        "Log.entryAdded" => Event::LogEntryAdded(parse(params)?),
        "Page.frameAttached" => Event::FrameAttached(parse(params)?),
        "Page.frameDetached" => Event::FrameDetached(parse(params)?),
        "Page.frameRequestedNavigation" => Event::FrameRequestedNavigation(parse(params)?),
        "Page.frameStartedLoading" => Event::FrameStartedLoading(parse(params)?),
        "Page.frameStoppedLoading" => Event::FrameStoppedLoading(parse(params)?),
        "Page.frameNavigated" => Event::FrameNavigated(parse(params)?),
        "Page.navigatedWithinDocument" => Event::NavigatedWithinDocument(parse(params)?),
        "Page.documentOpened" => Event::DocumentOpened(parse(params)?),
        "Page.domContentEventFired" => Event::DomContentLoaded,
        "Page.javascriptDialogOpening" => Event::DialogOpening(parse(params)?),
        "Page.javascriptDialogClosed" => Event::DialogClosed,
        "Page.fileChooserOpened" => Event::FileChooserOpened(parse(params)?),
        "Page.screencastFrame" => Event::ScreencastFrame(parse(params)?),
        "ServiceWorker.workerRegistrationUpdated" => Event::WorkerRegistrationUpdated(parse(params)?),
        _ => return Ok(parse_network_event(method, params)?.map(Event::Network)),
    }))
}

fn parse_network_event(method: &str, params: &str) -> serde_json::Result<Option<NetworkEvent>> {
    use serde_json::from_str as parse;
    Ok(Some(match method {
        "Network.requestWillBeSent" => NetworkEvent::RequestWillBeSent(parse(params)?),
        "Network.requestWillBeSentExtraInfo" => NetworkEvent::RequestWireHeaders(parse(params)?),
        "Network.responseReceived" => NetworkEvent::ResponseReceived(parse(params)?),
        "Network.responseReceivedExtraInfo" => NetworkEvent::ResponseWireHeaders(parse(params)?),
        "Network.loadingFinished" => NetworkEvent::LoadingFinished(parse(params)?),
        "Network.loadingFailed" => NetworkEvent::LoadingFailed(parse(params)?),
        "Network.webSocketCreated" => NetworkEvent::WebSocketCreated(parse(params)?),
        "Network.webSocketWillSendHandshakeRequest" => NetworkEvent::WebSocketHandshakeRequest(parse(params)?),
        "Network.webSocketHandshakeResponseReceived" => NetworkEvent::WebSocketHandshakeResponse(parse(params)?),
        "Network.webSocketFrameSent" => NetworkEvent::WebSocketFrameSent(parse(params)?),
        "Network.webSocketFrameReceived" => NetworkEvent::WebSocketFrameReceived(parse(params)?),
        "Network.webSocketFrameError" => NetworkEvent::WebSocketFrameError(parse(params)?),
        "Network.webSocketClosed" => NetworkEvent::WebSocketClosed(parse(params)?),
        _ => return Ok(None),
    }))
}

/// Reads no more of a malformed event than it takes to refuse what waits for an answer.
fn parse_awaited_id(method: &str, params: &str) -> Option<Event> {
    let event = match method {
        "Fetch.requestPaused" => serde_json::from_str(params).map(Event::MalformedRequestPaused),
        "Fetch.authRequired" => serde_json::from_str(params).map(Event::MalformedAuthRequired),
        "Target.attachedToTarget" => serde_json::from_str(params).map(Event::MalformedAttachedToTarget),
        _ => return None,
    };
    Some(event.unwrap_or(Event::Unanswerable))
}

impl NetworkEvent {
    /// Returns the frame that made the request, for the events that name it.
    pub(crate) fn frame_id(&self) -> Option<&str> {
        match self {
            Self::RequestWillBeSent(event) => event.frame_id.as_deref(),
            Self::ResponseReceived(event) => event.frame_id.as_deref(),
            _ => None,
        }
    }

    /// Returns the id of the request, if this event is its end.
    pub(crate) fn ended_request(&self) -> Option<&str> {
        match self {
            Self::LoadingFinished(event) => Some(&event.request_id),
            Self::LoadingFailed(event) => Some(&event.request_id),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json, value::to_raw_value};

    use super::*;

    fn parse(method: &str, params: Value) -> Option<Event> {
        Event::parse(method, &to_raw_value(&params).unwrap())
    }

    #[test]
    fn an_event_that_lacks_a_field_is_not_passed_on() {
        assert!(parse("Page.navigatedWithinDocument", json!({"frameId": "F", "url": "about:blank"})).is_some());
        assert!(parse("Page.navigatedWithinDocument", json!({"frameId": "F"})).is_none());
    }

    #[test]
    fn a_field_or_a_value_that_chromium_adds_is_no_error() {
        let event = parse("Page.frameDetached", json!({"frameId": "F", "reason": "new", "new": 1.50}));
        assert!(matches!(event, Some(Event::FrameDetached(event)) if event.reason == page::DetachReason::Other));
    }

    #[test]
    fn a_paused_request_that_lacks_a_field_is_passed_on_to_be_refused() {
        let request = json!({"url": "https://a.example/", "headers": {}});
        let params = json!({"requestId": "R", "frameId": "F", "resourceType": "Document", "request": request});
        let event = parse("Fetch.requestPaused", params);
        assert!(matches!(event, Some(Event::MalformedRequestPaused(paused)) if paused.request_id == "R"));
    }

    #[test]
    fn a_challenge_that_lacks_a_field_is_passed_on_to_be_cancelled() {
        let event = parse("Fetch.authRequired", json!({"requestId": "R"}));
        assert!(matches!(event, Some(Event::MalformedAuthRequired(paused)) if paused.request_id == "R"));
    }

    #[test]
    fn a_new_target_that_lacks_a_field_is_passed_on_to_be_closed() {
        let event = parse("Target.attachedToTarget", json!({"sessionId": "S", "targetInfo": {"targetId": "T"}}));
        assert!(matches!(event, Some(Event::MalformedAttachedToTarget(new)) if new.target_info.target_id == "T"));
    }

    #[test]
    fn a_paused_request_without_an_id_is_unanswerable() {
        assert!(matches!(parse("Fetch.requestPaused", json!({})), Some(Event::Unanswerable)));
    }
}
