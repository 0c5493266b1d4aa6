//! An HTTP client for a port of 127.0.0.1, with the calls that an agent makes.

use std::io;

use guichet_testkit::{Site, require};
use http_body_util::{BodyExt, Full};
use hyper::{
    HeaderMap, Request, Response,
    body::{Bytes, Incoming},
};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpStream;

use super::assertions::text;

/// Sends bare JSON-RPC, as curl would.
#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) port: u16,
    headers: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub(crate) struct HttpResponse {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
}

impl HttpResponse {
    /// Parses the body, or the last event if the body is a stream.
    pub(crate) fn json(&self) -> Value {
        let data = self.body.lines().filter_map(|line| line.strip_prefix("data: ")).next_back();
        serde_json::from_str(data.unwrap_or(&self.body)).unwrap_or_else(|_| panic!("{self:?}"))
    }
}

impl Client {
    pub(crate) fn new(port: u16) -> Self {
        Self { port, headers: Vec::new() }
    }

    /// Returns a copy of this client that also sends that header.
    pub(crate) fn with_header(&self, name: &'static str, value: impl Into<String>) -> Self {
        let mut client = self.clone();
        client.headers.push((name, value.into()));
        client
    }

    pub(crate) fn with_token(&self, token: &str) -> Self {
        self.with_header("authorization", format!("Bearer {}", token.trim()))
    }

    pub(crate) fn in_conversation(&self, name: impl Into<String>) -> Self {
        self.with_header("guichet-conversation", name)
    }

    /// Opens a connection, for a request that is written by hand.
    #[expect(clippy::disallowed_methods, reason = "a test plays the client")]
    pub(crate) async fn connect(&self) -> io::Result<TcpStream> {
        TcpStream::connect(("127.0.0.1", self.port)).await
    }

    /// Spells the client's headers, for a request that is written by hand.
    pub(crate) fn header_lines(&self) -> String {
        self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect()
    }

    /// Sends a request, and leaves its body unread. Dropping the response or the future closes the connection.
    pub(crate) async fn open(&self, method: &str, path: &str, body: impl Into<Bytes>) -> Response<Incoming> {
        self.try_open(method, path, body).await.unwrap()
    }

    pub(crate) async fn is_listening(&self) -> bool {
        self.try_open("GET", "/", "").await.is_ok()
    }

    /// Calls a tool and returns its result, unless the server is gone.
    pub(crate) async fn try_call(&self, tool: &str, arguments: Value) -> Option<Value> {
        let call = rpc_message("tools/call", json!({"name": tool, "arguments": arguments}));
        let body = self.try_open("POST", "/mcp", call).await.ok()?.collect().await.ok()?.to_bytes();
        Some(serde_json::from_slice::<Value>(&body).ok()?["result"].take())
    }

    async fn try_open(&self, method: &str, path: &str, body: impl Into<Bytes>) -> anyhow::Result<Response<Incoming>> {
        let stream = self.connect().await?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let mut request = Request::builder().method(method).uri(path).body(Full::new(body.into())).unwrap();
        for (name, value) in [("host", format!("127.0.0.1:{}", self.port))].iter().chain(&self.headers) {
            request.headers_mut().insert(*name, value.parse().unwrap());
        }
        Ok(sender.send_request(request).await?)
    }

    pub(crate) async fn send(&self, method: &str, path: &str, body: impl Into<Bytes>) -> HttpResponse {
        let (head, body) = self.open(method, path, body).await.into_parts();
        let body = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
        HttpResponse { status: head.status.as_u16(), headers: head.headers, body }
    }

    pub(crate) async fn rpc(&self, method: &str, params: Value) -> HttpResponse {
        self.send("POST", "/mcp", rpc_message(method, params)).await
    }

    /// Calls a tool and returns its whole result, whether or not that is an error.
    pub(crate) async fn call(&self, tool: &str, arguments: Value) -> Value {
        match tool {
            "run_command" | "run_python" => require("bwrap"),
            "run_powershell" | "run-script" => require("pwsh"),
            _ => {}
        }
        let response = self.rpc("tools/call", json!({"name": tool, "arguments": arguments})).await;
        response.json().get("result").unwrap_or_else(|| panic!("{response:?}")).clone()
    }

    async fn call_for_text(&self, tool: &str, arguments: Value, is_error: bool) -> String {
        let result = self.call(tool, arguments.clone()).await;
        let reply = text(&result["content"][0]["text"]);
        assert_eq!(result["isError"], is_error, "{tool} {arguments}: {reply}");
        let is_fence = |line: &&str| line.starts_with("<untrusted-") || line.starts_with("</untrusted-");
        reply.lines().filter(|line| !is_fence(line)).collect::<Vec<_>>().join("\n")
    }

    /// Makes a call that must succeed, and returns its text without the fence.
    pub(crate) async fn ok(&self, tool: &str, arguments: Value) -> String {
        self.call_for_text(tool, arguments, false).await
    }

    /// Makes a call that must fail, and returns its message. The test must check that this names the right cause.
    pub(crate) async fn error(&self, tool: &str, arguments: Value) -> String {
        self.call_for_text(tool, arguments, true).await
    }

    /// Makes a call that must succeed, and returns its typed result. Only an agent without a fence gets one.
    pub(crate) async fn value(&self, tool: &str, arguments: Value) -> Value {
        let mut result = self.call(tool, arguments).await;
        assert_eq!(result["isError"], false, "{tool}: {result}");
        result["structuredContent"].take()
    }

    pub(crate) async fn script(&self, source: &str) -> String {
        self.ok("execute_script", json!({"script": source})).await
    }

    pub(crate) async fn script_error(&self, source: &str) -> String {
        self.error("execute_script", json!({"script": source})).await
    }

    pub(crate) async fn go(&self, url: &str) -> String {
        self.ok("navigate", json!({"url": url})).await
    }

    /// Puts `html` on `site` at `/page`, and navigates there.
    pub(crate) async fn show(&self, site: &Site, html: &str) -> String {
        self.go(&site.put("/page", html).url("/page")).await
    }

    pub(crate) async fn click(&self, selector: &str) -> String {
        self.ok("click", json!({"selector": selector})).await
    }

    /// Leaves out the tab's line, which comes only if the page happens to be busy at that moment.
    pub(crate) async fn evaluate(&self, expression: &str) -> String {
        let reply = self.ok("evaluate", json!({"expression": expression})).await;
        reply.lines().filter(|line| !line.starts_with("Tab t")).collect::<Vec<_>>().join("\n")
    }

    pub(crate) async fn type_text(&self, selector: &str, text: &str) -> String {
        self.ok("type_text", json!({"selector": selector, "text": text})).await
    }

    /// Calls a tool that needs no argument, and returns its text.
    pub(crate) async fn ok_without_arguments(&self, tool: &str) -> String {
        self.ok(tool, json!({})).await
    }

    pub(crate) async fn snapshot(&self) -> String {
        self.ok("snapshot", json!({})).await
    }

    pub(crate) async fn tool_names(&self) -> Vec<String> {
        let listed = self.rpc("tools/list", json!({})).await.json();
        listed["result"]["tools"].as_array().unwrap().iter().map(|tool| text(&tool["name"]).to_owned()).collect()
    }

    /// Opens a session, in one of the revisions that have them, and returns its client.
    pub(crate) async fn in_session(&self, revision: &str) -> Self {
        self.in_session_with(revision, json!({})).await
    }

    pub(crate) async fn in_session_with(&self, revision: &str, capabilities: Value) -> Self {
        let client = self.in_unconfirmed_session(revision, capabilities).await;
        let ready = json!({"jsonrpc": "2.0", "method": "notifications/initialized"}).to_string();
        assert_eq!(client.send("POST", "/mcp", ready).await.status, 202);
        client
    }

    /// Opens a session, and does not yet send `notifications/initialized`.
    pub(crate) async fn in_unconfirmed_session(&self, revision: &str, capabilities: Value) -> Self {
        let client = self.with_header("accept", "application/json, text/event-stream");
        let client_info = json!({"name": "test", "version": "1"});
        let hello = json!({"protocolVersion": revision, "capabilities": capabilities, "clientInfo": client_info});
        let response = client.rpc("initialize", hello).await;
        assert_eq!(response.json()["result"]["protocolVersion"], revision);
        client.with_header("mcp-session-id", response.headers["mcp-session-id"].to_str().unwrap())
    }
}

/// Spells a JSON-RPC request, whose id is 1.
pub(crate) fn rpc_message(method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string()
}

/// Reads a stream of events until `part` has come.
pub(crate) async fn read_until(response: &mut Response<Incoming>, part: &str) {
    let mut read = String::new();
    while !read.contains(part) {
        let frame = response.frame().await.unwrap_or_else(|| panic!("no {part} in {read}"));
        read += &String::from_utf8_lossy(frame.unwrap().data_ref().unwrap());
    }
}
