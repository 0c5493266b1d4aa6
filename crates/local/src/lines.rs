//! Reads a program's output line by line, and never holds more of a line than a limit.

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

#[derive(Debug, PartialEq)]
pub enum Line {
    Whole(Vec<u8>),
    /// This is the start of a line that is past the limit. The rest of it is passed over.
    TooLong(Vec<u8>),
}

pub struct LineReader<Output> {
    output: BufReader<Output>,
    max_bytes: usize,
    is_within_long_line: bool,
}

impl<Output: AsyncRead + Unpin> LineReader<Output> {
    pub(crate) fn new(output: Output, max_bytes: usize) -> Self {
        Self { output: BufReader::new(output), max_bytes, is_within_long_line: false }
    }

    /// Returns `None` once the output has ended or failed.
    pub async fn next(&mut self) -> Option<Line> {
        loop {
            let mut line = Vec::new();
            if (&mut self.output).take(self.max_bytes as u64 + 1).read_until(b'\n', &mut line).await.ok()? == 0 {
                return None;
            }
            let has_ended = line.pop_if(|last| *last == b'\n').is_some() || line.len() <= self.max_bytes;
            let is_rest_of_long_line = std::mem::replace(&mut self.is_within_long_line, !has_ended);
            if !is_rest_of_long_line {
                return Some(if has_ended { Line::Whole(line) } else { Line::TooLong(line) });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_long_line_is_reported_once_and_the_next_is_whole() {
        let mut reader = LineReader::new(&b"abc\nabcdefghijk\nab"[..], 3);
        let lines = [reader.next().await, reader.next().await, reader.next().await, reader.next().await];
        let expected = [Line::Whole(b"abc".into()), Line::TooLong(b"abcd".into()), Line::Whole(b"ab".into())];
        assert!(lines.into_iter().flatten().eq(expected));
    }
}
