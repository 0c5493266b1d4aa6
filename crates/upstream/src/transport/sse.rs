//! Reads a body as server-sent events, within a limit on the size of each.

use std::{
    fmt::Display,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use encoding_rs::{Decoder, UTF_8};
use futures::{Stream, StreamExt};
use hyper::body::{Body, Bytes};
use sse_stream::SseByteStream;

#[derive(Debug, PartialEq)]
pub(crate) struct Event {
    pub(crate) name: Option<String>,
    pub(crate) data: String,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum EventStreamError {
    #[error("an event is larger than {max_bytes} bytes")]
    TooLarge { max_bytes: usize },
    #[error("{0}")]
    Broken(String),
}

pub(crate) struct EventStream<B: Body<Data = Bytes, Error: Display> + Unpin> {
    parser: SseByteStream<TextChunks<B>>,
    limit: Arc<SizeLimit>,
    /// A stream that is lost can be resumed after this event.
    pub(crate) last_event_id: Option<String>,
    /// The server asks for this pause before a stream is resumed.
    pub(crate) retry_delay: Option<Duration>,
}

/// The parser has no limit of its own, so this counts what it is given from one event to the next.
struct SizeLimit {
    max_bytes: usize,
    bytes_since_event: AtomicUsize,
}

impl<B: Body<Data = Bytes, Error: Display> + Unpin> EventStream<B> {
    pub(crate) fn new(body: B, max_event_bytes: usize) -> Self {
        let limit = Arc::new(SizeLimit { max_bytes: max_event_bytes, bytes_since_event: AtomicUsize::new(0) });
        let chunks = TextChunks { body, decoder: UTF_8.new_decoder_with_bom_removal(), limit: limit.clone() };
        Self { parser: SseByteStream::new(chunks), limit, last_event_id: None, retry_delay: None }
    }

    /// Goes on in another body, from the last whole event of this one.
    pub(crate) fn resume(&mut self, body: B) {
        let Self { parser, limit, .. } = Self::new(body, self.limit.max_bytes);
        self.parser = parser;
        self.limit = limit;
    }

    /// Returns the next event that has data. Nothing is lost if the future is dropped.
    pub(crate) async fn next(&mut self) -> Result<Option<Event>, EventStreamError> {
        while let Some(block) = self.parser.next().await {
            let block = block?;
            self.limit.bytes_since_event.store(0, Ordering::Relaxed);
            if let Some(id) = block.id {
                self.last_event_id = if id.is_empty() { None } else { Some(id) };
            }
            if let Some(milliseconds) = block.retry {
                self.retry_delay = Some(Duration::from_millis(milliseconds));
            }
            if let Some(data) = block.data
                && !data.trim_ascii().is_empty()
            {
                return Ok(Some(Event { name: block.event, data }));
            }
        }
        Ok(None)
    }
}

impl From<sse_stream::Error> for EventStreamError {
    fn from(error: sse_stream::Error) -> Self {
        match error {
            sse_stream::Error::Body(cause) => match cause.downcast() {
                Ok(error) => *error,
                Err(cause) => Self::Broken(cause.to_string()),
            },
            other => Self::Broken(other.to_string()),
        }
    }
}

/// Gives the parser only valid UTF-8. The standard replaces a malformed byte, where the parser would end the stream.
struct TextChunks<B> {
    body: B,
    decoder: Decoder,
    limit: Arc<SizeLimit>,
}

impl<B: Body<Data = Bytes, Error: Display> + Unpin> Stream for TextChunks<B> {
    type Item = Result<Bytes, EventStreamError>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let max_bytes = self.limit.max_bytes;
        if self.limit.bytes_since_event.load(Ordering::Relaxed) > max_bytes {
            return Poll::Ready(Some(Err(EventStreamError::TooLarge { max_bytes })));
        }
        let chunk = match ready!(Pin::new(&mut self.body).poll_frame(context)) {
            None => return Poll::Ready(None),
            Some(Ok(frame)) => Ok(self.decode(&frame.into_data().unwrap_or_default())),
            Some(Err(error)) => Err(EventStreamError::Broken(error.to_string())),
        };
        Poll::Ready(Some(chunk))
    }
}

impl<B> TextChunks<B> {
    fn decode(&mut self, bytes: &[u8]) -> Bytes {
        let capacity = self.decoder.max_utf8_buffer_length(bytes.len()).expect("a chunk is far smaller than memory");
        let mut text = String::with_capacity(capacity);
        // With that capacity the decoder always takes all of its input.
        let _ = self.decoder.decode_to_string(bytes, &mut text, false);
        self.limit.bytes_since_event.fetch_add(text.len(), Ordering::Relaxed);
        text.into()
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures::{FutureExt, stream};
    use http_body_util::{StreamBody, combinators::UnsyncBoxBody};
    use hyper::body::Frame;
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const MAX_EVENT_BYTES: usize = 200;

    type TestBody = UnsyncBoxBody<Bytes, Infallible>;

    fn body(bytes: &[u8], chunk_size: usize) -> TestBody {
        let frames =
            Vec::from_iter(bytes.chunks(chunk_size).map(|chunk| Ok(Frame::data(Bytes::copy_from_slice(chunk)))));
        UnsyncBoxBody::new(StreamBody::new(stream::iter(frames)))
    }

    fn read_data(stream: &mut EventStream<TestBody>) -> Result<Vec<String>, EventStreamError> {
        let mut data = Vec::new();
        while let Some(event) = stream.next().now_or_never().unwrap()? {
            data.push(event.data);
        }
        Ok(data)
    }

    fn data_in(bytes: &[u8]) -> Result<Vec<String>, EventStreamError> {
        read_data(&mut EventStream::new(body(bytes, 7), MAX_EVENT_BYTES))
    }

    #[test]
    fn an_untidy_field_does_not_end_the_stream() {
        let untidy = b"event: a\nevent: b\nid: 1\nid: 2\nretry: soon\nno colon\ndata\ndata: first\n\ndata: second\n\n";
        assert_eq!(data_in(untidy).unwrap(), ["\nfirst", "second"]);
    }

    #[test]
    fn a_malformed_byte_is_replaced() {
        assert_eq!(data_in(b"data: a\xff\n\ndata: b\n\n").unwrap(), ["a\u{fffd}", "b"]);
    }

    #[test]
    fn the_limit_holds_for_each_event_and_not_for_the_stream() {
        assert_eq!(data_in("data: a\n\n".repeat(100).as_bytes()).unwrap(), ["a"; 100]);
        let too_large = EventStreamError::TooLarge { max_bytes: MAX_EVENT_BYTES };
        assert_eq!(data_in("data: a\n".repeat(100).as_bytes()), Err(too_large));
    }

    #[test]
    fn a_resumed_stream_drops_the_event_that_was_cut_short() {
        let mut stream = EventStream::new(body(b"id: 1\n\nid: 2\ndata: cut", 7), MAX_EVENT_BYTES);
        read_data(&mut stream).unwrap();
        stream.resume(body(b"data: whole\n\n", 7));
        assert_eq!(read_data(&mut stream).unwrap(), ["whole"]);
        assert_eq!(stream.last_event_id.as_deref(), Some("1"));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(9315),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn events_are_the_same_whatever_ends_the_lines_and_wherever_the_stream_is_cut(
            line_ending in "\n|\r|\r\n",
            text in "[^\r\n]{0,9}é",
            chunk_size in 1..40_usize,
        ) {
            let lines = [
                "\u{feff}id: 1", "retry: 20", "data: ", "", ": a comment", "unknown: field", "event:endpoint",
                &format!("data: {text}"), "data:more", "id: 2", "", "id: 3", "data: cut short",
            ];
            let mut stream = EventStream::new(body(lines.join(&line_ending).as_bytes(), chunk_size), MAX_EVENT_BYTES);
            let expected = Event { name: Some("endpoint".to_owned()), data: format!("{text}\nmore") };
            prop_assert_eq!(stream.next().now_or_never(), Some(Ok(Some(expected))));
            prop_assert_eq!(stream.next().now_or_never(), Some(Ok(None)));
            prop_assert_eq!(stream.last_event_id.as_deref(), Some("2"));
            prop_assert_eq!(stream.retry_delay, Some(Duration::from_millis(20)));
        }
    }
}
