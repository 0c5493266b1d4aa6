//! Reads an answer's body: whole, or as server-sent events.

use std::time::Duration;

use http_body_util::BodyExt;
use hyper::{Response, body::Incoming, header::CONTENT_TYPE};

use crate::{
    failure::{Attempt, Failure, MAX_MESSAGE_BYTES},
    sse::{Event, Parser},
};

pub(crate) fn is_stream(response: &Response<Incoming>) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.as_bytes().get(..17));
    response.status().is_success() && kind.is_some_and(|kind| kind.eq_ignore_ascii_case(b"text/event-stream"))
}

pub(crate) async fn whole(mut body: Incoming, limit: usize) -> Attempt<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        bytes.extend_from_slice(&frame?.into_data().unwrap_or_default());
        if bytes.len() > limit {
            return Err(Failure::TooLarge(limit));
        }
    }
    Ok(bytes)
}

pub(crate) struct Events {
    body: Incoming,
    pub(crate) parser: Parser,
}

impl Events {
    pub(crate) fn new(response: Response<Incoming>) -> Self {
        Self { body: response.into_body(), parser: Parser::default() }
    }

    /// Goes on in another stream, from where this one was.
    pub(crate) fn resume(&mut self, response: Response<Incoming>) {
        *self = Self { body: response.into_body(), parser: self.parser.resumed() };
    }

    /// Nothing is lost if the future is dropped.
    pub(crate) async fn next(&mut self) -> Attempt<Option<Event>> {
        loop {
            if let Some(event) = self.parser.take() {
                return Ok(Some(event));
            }
            let Some(frame) = self.body.frame().await else { return Ok(None) };
            self.parser.feed(&frame?.into_data().unwrap_or_default());
            if self.parser.unfinished() > MAX_MESSAGE_BYTES {
                return Err(Failure::TooLarge(MAX_MESSAGE_BYTES));
            }
        }
    }

    /// A connection can be used again only once its stream has been read to the end.
    pub(crate) fn finish(self) {
        tokio::spawn(tokio::time::timeout(Duration::from_secs(1), whole(self.body, 1 << 16)));
    }
}
