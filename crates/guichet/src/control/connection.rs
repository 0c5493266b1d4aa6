//! A connection to the control socket, and its two ends once the type of its request is known.

use std::{fmt::Display, io, marker::PhantomData};

use anyhow::Context;
use guichet_net::listener::REQUEST_HEAD_TIMEOUT;
use guichet_os::ipc::{OwnedReadHalf, OwnedWriteHalf, Stream};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    time::timeout,
};

use super::protocol::{InteractiveRequest, Message, Request};

pub(crate) struct Connection {
    pub(crate) input: BufReader<OwnedReadHalf>,
    pub(crate) output: OwnedWriteHalf,
}

/// The command's end of a connection on which it has sent an `R`.
pub(crate) struct Replies<R> {
    connection: Connection,
    request: PhantomData<R>,
}

/// The server's end of a connection on which it has received an `R`.
pub(crate) struct Responder<R> {
    connection: Connection,
    request: PhantomData<R>,
}

impl Connection {
    pub(crate) fn new(stream: Stream) -> Self {
        let (input, output) = stream.into_split();
        Self { input: BufReader::new(input), output }
    }

    pub(crate) async fn send_request<R: Request>(mut self, request: R) -> anyhow::Result<Replies<R>> {
        self.write_line(request.into_message()).await.context("The server has stopped")?;
        Ok(Replies { connection: self, request: PhantomData })
    }

    /// Gives `None` if the connection ends first, or if no whole request comes in time.
    pub(crate) async fn receive_request(&mut self) -> io::Result<Option<Message>> {
        timeout(REQUEST_HEAD_TIMEOUT, self.read_line()).await.unwrap_or(Ok(None))
    }

    pub(crate) fn responder<R: Request>(self) -> Responder<R> {
        Responder { connection: self, request: PhantomData }
    }

    /// Replies with an error, which fits any request.
    pub(crate) async fn refuse(mut self, reason: &str) -> io::Result<()> {
        self.write_line(Err::<(), _>(reason)).await
    }

    async fn write_line(&mut self, message: impl Serialize) -> io::Result<()> {
        let line = serde_json::to_string(&message)? + "\n";
        self.output.write_all(line.as_bytes()).await
    }

    async fn write_outcome(&mut self, outcome: Result<impl Serialize, impl Display>) -> io::Result<()> {
        self.write_line(outcome.map_err(|error| format!("{error:#}"))).await
    }

    /// Gives `None` at the end of the connection.
    async fn read_line<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let mut line = String::new();
        if self.input.read_line(&mut line).await? == 0 {
            return Ok(None);
        }
        Ok(Some(serde_json::from_str(&line)?))
    }

    async fn read_outcome<T: DeserializeOwned>(&mut self) -> anyhow::Result<T> {
        let outcome = self.read_line::<Result<T, String>>().await;
        let outcome = outcome.context("The server's reply cannot be read. If it is of another version, restart it")?;
        outcome.context("The server has stopped.")?.map_err(anyhow::Error::msg)
    }

    async fn closed(&mut self) {
        // The other side sends nothing more, so an error means the same as the end.
        let _ = self.input.fill_buf().await;
    }
}

impl<R: Request> Replies<R> {
    pub(crate) async fn next(&mut self) -> anyhow::Result<R::Reply> {
        self.connection.read_outcome().await
    }

    /// Returns when the server has closed the connection.
    pub(crate) async fn closed(&mut self) {
        self.connection.closed().await;
    }
}

impl<R: InteractiveRequest> Replies<R> {
    /// Waits for the second reply, which says how the operator's part ended.
    pub(crate) async fn finished(&mut self) -> anyhow::Result<()> {
        self.connection.read_outcome().await
    }

    /// Tells the server not to wait any longer. Its second reply can still be read.
    pub(crate) async fn hang_up(&mut self) {
        // If the server has gone, reading that reply says so.
        let _ = self.connection.output.shutdown().await;
    }
}

impl<R: Request> Responder<R> {
    pub(crate) async fn reply(&mut self, reply: &R::Reply) -> io::Result<()> {
        self.connection.write_line(Ok::<_, ()>(reply)).await
    }

    pub(crate) async fn reply_with(&mut self, outcome: Result<R::Reply, impl Display>) -> io::Result<()> {
        self.connection.write_outcome(outcome).await
    }

    /// Returns when the command has hung up or gone.
    pub(crate) async fn closed(&mut self) {
        self.connection.closed().await;
    }

    pub(crate) fn into_connection(self) -> Connection {
        self.connection
    }
}

impl<R: InteractiveRequest> Responder<R> {
    /// Sends the second reply, which says how the operator's part ended.
    pub(crate) async fn finish(mut self, outcome: anyhow::Result<()>) -> io::Result<()> {
        self.connection.write_outcome(outcome).await
    }
}
