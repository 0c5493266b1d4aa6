//! Ends a connection whose client stalls. A wait that is the server's own, as in a call or a stream, never counts.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use hyper::{
    body::{Body, Bytes, Frame, Incoming, SizeHint},
    server::conn::http1::Builder,
};
use hyper_util::rt::TokioTimer;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    time::{Sleep, sleep},
};

use super::limit::{BusyGuard, ConnectionSlot};

/// Limits how long a request's head takes to arrive whole, from the connection's start or its last response.
pub const REQUEST_HEAD_TIMEOUT: Duration = Duration::from_secs(30);
/// Limits a pause in a request's body. It is longer than the routes' own limits, so that those can give their
/// reasons first.
const BODY_TIMEOUT: Duration = Duration::from_secs(35);
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) fn http_server() -> Builder {
    let mut server = Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(REQUEST_HEAD_TIMEOUT);
    server
}

/// A request's body, which fails if its next piece is awaited for too long.
pub(crate) struct TimeoutBody {
    body: Incoming,
    deadline: Option<Pin<Box<Sleep>>>,
}

impl TimeoutBody {
    pub(crate) fn new(body: Incoming) -> Self {
        Self { body, deadline: None }
    }
}

impl Body for TimeoutBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) {
            self.deadline = None;
            return Poll::Ready(frame.map(|frame| frame.map_err(io::Error::other)));
        }
        let deadline = self.deadline.get_or_insert_with(|| Box::pin(sleep(BODY_TIMEOUT)));
        ready!(deadline.as_mut().poll(context));
        Poll::Ready(Some(Err(io::Error::new(io::ErrorKind::TimedOut, "the request took too long to arrive"))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// A client's socket, on which a write fails if the client reads nothing for too long.
pub(crate) struct TimeoutStream {
    stream: TcpStream,
    slot: Arc<ConnectionSlot>,
    blocked_write: Option<BlockedWrite>,
}

struct BlockedWrite {
    deadline: Pin<Box<Sleep>>,
    /// While a write waits, the connection is not idle, or the end of a response could be lost.
    _busy: BusyGuard,
}

impl TimeoutStream {
    pub(crate) fn new(stream: TcpStream, slot: Arc<ConnectionSlot>) -> Self {
        // Without this, each call in a session waits some 40 ms for an acknowledgement.
        if let Err(error) = stream.set_nodelay(true) {
            tracing::debug!(%error, "Nagle's algorithm could not be turned off for a client.");
        }
        Self { stream, slot, blocked_write: None }
    }

    fn apply_write_timeout(
        &mut self,
        context: &mut Context<'_>,
        written: Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        if written.is_ready() {
            self.blocked_write = None;
            return written;
        }
        let blocked = self.blocked_write.get_or_insert_with(|| BlockedWrite {
            deadline: Box::pin(sleep(WRITE_TIMEOUT)),
            _busy: self.slot.mark_busy(),
        });
        ready!(blocked.deadline.as_mut().poll(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for TimeoutStream {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, into)
    }
}

impl AsyncWrite for TimeoutStream {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.apply_write_timeout(context, written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        self.apply_write_timeout(context, written)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
