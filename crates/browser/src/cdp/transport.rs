//! Carries the protocol over a pair of pipes. Each message is JSON, and ends with a zero byte.

use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::mpsc,
};

use super::{CdpError, Event, JsonText, Session, session::describe_without_content};

const MAX_MESSAGE_BYTES: u64 = 64 << 20;
const MAX_MESSAGES_PER_WRITE: usize = 256;

/// A reply, which has an `id`, or an event, which has a `method`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct IncomingMessage<'a> {
    id: Option<u64>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    error: Option<ErrorReply>,
    session_id: Option<&'a str>,
    method: Option<&'a str>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct ErrorReply {
    message: String,
}

/// Returns the browser's session, and the work of writing its messages to `pipe`.
pub(crate) fn connect<W: AsyncWrite + Unpin>(mut pipe: W) -> (Session, impl Future<Output = ()>) {
    let (outgoing, mut queue) = mpsc::unbounded_channel::<Vec<u8>>();
    let writing = async move {
        let mut messages = Vec::new();
        while queue.recv_many(&mut messages, MAX_MESSAGES_PER_WRITE).await > 0 {
            if let Err(error) = pipe.write_all(&messages.concat()).await {
                tracing::debug!(%error, "Chromium's pipe takes no more messages.");
                return;
            }
            messages.clear();
        }
    };
    (Session::new(outgoing), writing)
}

/// Reads until the pipe ends. `on_event` gets each event with its session's id, before any later reply is seen.
pub(crate) async fn read_messages(
    session: &Session,
    mut pipe: impl AsyncBufRead + Unpin,
    mut on_event: impl FnMut(Option<&str>, Event),
) {
    let mut is_within_oversized_message = false;
    loop {
        let mut bytes = Vec::new();
        match (&mut pipe).take(MAX_MESSAGE_BYTES).read_until(0, &mut bytes).await {
            Ok(0) => return,
            Ok(_) => {}
            Err(error) => return tracing::debug!(%error, "Chromium's pipe cannot be read."),
        }
        let has_ended = bytes.pop_if(|last| *last == 0).is_some();
        if !is_within_oversized_message {
            let message = String::from_utf8_lossy(&bytes);
            if has_ended {
                deliver(session, &message, &mut on_event);
            } else if let Some(id) = id_of_oversized_reply(&message) {
                session.complete_call(id, Err(CdpError::TooLarge));
            }
        }
        is_within_oversized_message = !has_ended;
    }
}

/// Chromium writes a reply's id first.
fn id_of_oversized_reply(start: &str) -> Option<u64> {
    start.strip_prefix("{\"id\":")?.split(',').next()?.parse().ok()
}

fn deliver(session: &Session, message: &str, on_event: &mut impl FnMut(Option<&str>, Event)) {
    let json = JsonText::new(message);
    match json.parse() {
        Ok(IncomingMessage { method: Some(method), params, session_id, .. }) => {
            if let Some(event) = Event::parse(method, params.unwrap_or(RawValue::NULL)) {
                on_event(session_id, event);
            }
        }
        Ok(IncomingMessage { id: Some(id), error: Some(error), .. }) => {
            session.complete_call(id, Err(CdpError::Refused(error.message)));
        }
        Ok(IncomingMessage { id: Some(id), result, .. }) => {
            session.complete_call(id, Ok(result.unwrap_or(RawValue::NULL)));
        }
        Ok(_) => tracing::debug!("Chromium sent a message that is neither a reply nor an event."),
        Err(error) => {
            tracing::warn!(cause = describe_without_content(&error), "A message from Chromium cannot be read.");
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, future::join_all};

    use super::{
        super::{command::NoReply, page},
        *,
    };

    fn session() -> (Session, impl Future<Output = ()>) {
        connect(tokio::io::sink())
    }

    async fn read_replies(session: &Session, input: &str) {
        read_messages(session, input.as_bytes(), |_, _| panic!("no event was sent")).await;
    }

    #[tokio::test]
    async fn a_command_is_written_with_its_method_and_session() {
        let mut written = Vec::new();
        let (browser, writing) = connect(&mut written);
        browser.with_id("S").send(page::Navigate { url: "about:blank", frame_id: None });
        drop(browser);
        writing.await;
        let expected = r#"{"id":1,"method":"Page.navigate","params":{"url":"about:blank"},"sessionId":"S"}"#;
        assert_eq!(String::from_utf8(written).unwrap(), format!("{expected}\0"));
    }

    #[tokio::test]
    async fn an_oversized_reply_fails_its_own_call_only() {
        let (session, _writing) = session();
        let calls = [(); 3].map(|()| session.call(page::Enable {}));
        let huge = "x".repeat(MAX_MESSAGE_BYTES as usize);
        read_replies(&session, &format!("{{\"id\":1,\"result\":\"{huge}\"}}\0{{\"id\":2,\"result\":{{}}}}\0")).await;
        session.close();
        assert_eq!(join_all(calls).await, [Err(CdpError::TooLarge), Ok(NoReply {}), Err(CdpError::Gone)]);
    }

    #[tokio::test]
    async fn a_reply_that_lacks_a_field_is_an_error_that_names_the_method() {
        let (session, _writing) = session();
        let call = session.call(page::CaptureScreenshot::default());
        read_replies(&session, "{\"id\":1,\"result\":{}}\0").await;
        let cause = "missing field `data` at line 1 column 2".to_owned();
        assert_eq!(call.await.err(), Some(CdpError::Malformed { method: "Page.captureScreenshot", cause }));
    }

    #[tokio::test]
    async fn the_error_for_a_malformed_reply_does_not_quote_it() {
        let (session, _writing) = session();
        let call = session.call(page::GetNavigationHistory {});
        read_replies(&session, "{\"id\":1,\"result\":{\"currentIndex\":\"private\"}}\0").await;
        let cause = "unexpected JSON at column 25".to_owned();
        assert_eq!(call.await.err(), Some(CdpError::Malformed { method: "Page.getNavigationHistory", cause }));
    }

    #[tokio::test]
    async fn half_a_character_in_a_reply_is_replaced() {
        let (session, _writing) = session();
        let call = session.call(page::CaptureScreenshot::default());
        read_replies(&session, "{\"id\":1,\"result\":{\"data\":\"a\\ud83d\"}}\0").await;
        assert_eq!(call.await.unwrap().data, "a\u{fffd}");
    }

    #[tokio::test]
    async fn an_event_is_handled_before_a_later_reply_is_seen() {
        let (session, _writing) = session();
        let mut call = Box::pin(session.call(page::Enable {}));
        let input = "{\"method\":\"Inspector.targetCrashed\",\"params\":{}}\0{\"id\":1,\"result\":{}}\0";
        let mut replies_at_event = Vec::new();
        read_messages(&session, input.as_bytes(), |_, _| replies_at_event.push((&mut call).now_or_never())).await;
        assert_eq!(replies_at_event, [None]);
        assert_eq!(call.await, Ok(NoReply {}));
    }
}
