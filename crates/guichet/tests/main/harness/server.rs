//! A running `guichet serve`, and the operator's answers to its requests for approval.

use std::{fs, ops::Deref};

use guichet_testkit::{eventually, require};
use rustix::process::Signal;
use serde_json::Value;

use super::{assertions::text, client::Client, process::ChildGuard, setup::Setup};

/// A server has every method of its [`Setup`], and stops when it is dropped.
pub(crate) struct Server {
    pub(crate) process: ChildGuard,
    /// The agents' port.
    pub(crate) port: u16,
    pub(crate) setup: Setup,
}

impl Deref for Server {
    type Target = Setup;

    fn deref(&self) -> &Setup {
        &self.setup
    }
}

impl Setup {
    pub(crate) async fn serve(self) -> Server {
        self.serve_with(&["--project", "."]).await
    }

    pub(crate) async fn serve_with(self, flags: &[&str]) -> Server {
        self.start_server(&[&["serve", "--port", "0"], flags].concat(), "/mcp\n").await
    }

    /// Starts `guichet powershell` in place of `guichet serve`.
    pub(crate) async fn serve_powershell(self, flags: &[&str]) -> Server {
        require("pwsh");
        self.trust().await;
        self.start_server(&[&["powershell"], flags].concat(), "Ctrl-C").await
    }

    /// Returns once the server has logged `greeting_end`, which comes after its port.
    pub(super) async fn start_server(self, arguments: &[&str], greeting_end: &str) -> Server {
        let log = fs::File::create(self.root.path().join("log")).unwrap();
        let child = self.command(arguments).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let mut server = Server { process: ChildGuard(child), port: 0, setup: self };
        server.port = port_in_greeting(&server.await_log(greeting_end).await);
        server
    }
}

/// Stops the server that a client may have started, however the test ends.
pub(crate) struct StopAtEnd<'a>(pub(crate) &'a Setup);

impl Drop for StopAtEnd<'_> {
    fn drop(&mut self) {
        self.0.command(&["stop"]).output().unwrap();
    }
}

pub(crate) fn port_in_greeting(greeting: &str) -> u16 {
    let (_, address) = greeting.split_once(" at http://").unwrap();
    let host_and_port = address.split('/').next().unwrap();
    host_and_port.rsplit(':').next().unwrap().parse().unwrap()
}

impl Server {
    /// Waits until the server's log holds `part`, and returns the whole log.
    pub(crate) async fn await_log(&self, part: &str) -> String {
        let log = || fs::read_to_string(self.root.path().join("log")).unwrap();
        eventually(&format!("{part:?} in the log"), async || Some(log()).filter(|log| log.contains(part))).await
    }

    pub(crate) fn stopped(mut self, signal: Signal) -> Setup {
        self.process.stop(signal);
        self.setup
    }

    pub(crate) async fn restarted(self, signal: Signal) -> Self {
        self.stopped(signal).serve().await
    }

    /// Replaces `guichet.toml`, and returns once the server has read it, which any command makes it do.
    pub(crate) async fn replace_settings(&self, settings: &str) {
        self.write("guichet.toml", settings);
        self.succeeds(&["server", "list"]).await;
    }

    /// Returns a client without a token, which is the agent `local`.
    pub(crate) fn client(&self) -> Client {
        Client::new(self.port)
    }

    /// Returns a client with a new token of `agent`.
    pub(crate) async fn client_of(&self, agent: &str) -> Client {
        self.client().with_token(&self.succeeds(&["agent", "token", agent]).await)
    }

    /// Waits for a request for approval whose caller still waits for the answer.
    pub(crate) async fn waiting_request(&self) -> Value {
        self.await_request(true).await
    }

    /// Waits for a request for approval whose caller has been told that it is pending, and has left.
    pub(crate) async fn pending_request(&self) -> Value {
        self.await_request(false).await
    }

    pub(crate) async fn await_request(&self, is_waiting: bool) -> Value {
        let newest = async || {
            let requests = self.list_as_json(&["approvals", "list"]).await;
            requests.into_iter().rfind(|request| request["waiting"] == is_waiting)
        };
        eventually("a request for approval", newest).await
    }

    /// Runs `guichet approvals` with `answer` on the request that a caller waits on, and returns that request.
    pub(crate) async fn answer(&self, answer: &[&str]) -> Value {
        let request = self.waiting_request().await;
        self.succeeds(&[&["approvals"], answer, &[text(&request["id"])]].concat()).await;
        request
    }

    /// Allows the newest pending request, so that its call runs when it is made again.
    pub(crate) async fn allow_pending(&self, flags: &[&str]) {
        let request = self.pending_request().await;
        self.succeeds(&[&["approvals", "allow", text(&request["id"])], flags].concat()).await;
    }
}
