//! Cuts a stream of bytes into server-sent events.

use std::{collections::VecDeque, time::Duration};

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Event {
    pub(crate) name: Vec<u8>,
    pub(crate) data: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct Parser {
    /// Of the last whole event.
    pub(crate) last_id: Option<Vec<u8>>,
    pub(crate) retry: Option<Duration>,
    line: Vec<u8>,
    is_after_return: bool,
    id: Option<Vec<u8>>,
    event: Event,
    ready: VecDeque<Event>,
}

impl Parser {
    /// For another stream, which goes on from where this one was.
    pub(crate) fn resumed(&self) -> Self {
        Self { last_id: self.last_id.clone(), retry: self.retry, ..Self::default() }
    }

    pub(crate) fn take(&mut self) -> Option<Event> {
        self.ready.pop_front()
    }

    /// How many bytes it holds of an event that has not ended.
    pub(crate) fn unfinished(&self) -> usize {
        self.line.len() + self.event.data.len()
    }

    pub(crate) fn feed(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            match (piece, std::mem::replace(&mut self.is_after_return, piece.ends_with(b"\r"))) {
                (b"\n", true) => {}
                ([rest @ .., b'\n' | b'\r'], _) => {
                    self.line.extend_from_slice(rest);
                    self.end_line();
                }
                _ => self.line.extend_from_slice(piece),
            }
        }
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        let mut halves = line.splitn(2, |byte| *byte == b':');
        let field = halves.next().unwrap_or_default();
        let value = halves.next().unwrap_or_default();
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match field {
            _ if line.is_empty() => {
                let mut event = std::mem::take(&mut self.event);
                event.data.pop();
                self.last_id = self.id.take().or(self.last_id.take()).filter(|id| !id.is_empty());
                self.ready.extend(Some(event).filter(|event| !event.data.trim_ascii().is_empty()));
            }
            b"data" => [value, b"\n"].iter().for_each(|bytes| self.event.data.extend_from_slice(bytes)),
            b"event" => self.event.name = value.to_vec(),
            b"id" => self.id = Some(value.to_vec()),
            b"retry" => self.retry = String::from_utf8_lossy(value).parse().ok().map(Duration::from_millis),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn events_are_the_same_whatever_ends_the_lines_and_wherever_the_stream_is_cut(
            end in "\n|\r|\r\n",
            text in "[^\r\n]{0,9}é",
            size in 1..40_usize,
        ) {
            let lines = [
                "\u{feff}id: 1", "retry: 20", "data: ", "", ": a comment", "unknown: field", "event:endpoint",
                &format!("data: {text}"), "data:more", "id: 2", "", "id: 3", "data: cut short",
            ];
            let mut parser = Parser::default();
            lines.join(&end).as_bytes().chunks(size).for_each(|chunk| parser.feed(chunk));
            let expected = Event { name: "endpoint".into(), data: format!("{text}\nmore").into() };
            prop_assert_eq!(parser.ready, [expected]);
            prop_assert_eq!((parser.last_id, parser.retry), (Some("2".into()), Some(Duration::from_millis(20))));
        }
    }
}
