//! The agent's side of the port.

use guichet_testkit::Site;
use http_body_util::{BodyExt, Full};
use hyper::{
    HeaderMap, Request, Response,
    body::{Bytes, Incoming},
};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};

use crate::harness::text;

/// Sends bare JSON-RPC, as curl would.
#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) port: u16,
    headers: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
}

impl Answer {
    pub(crate) fn json(&self) -> Value {
        let data = self.body.lines().filter_map(|line| line.strip_prefix("data: ")).next_back();
        serde_json::from_str(data.unwrap_or(&self.body)).unwrap_or_else(|_| panic!("{self:?}"))
    }
}

impl Client {
    pub(crate) fn new(port: u16) -> Self {
        Self { port, headers: Vec::new() }
    }

    pub(crate) fn with(&self, name: &'static str, value: impl Into<String>) -> Self {
        let mut client = self.clone();
        client.headers.push((name, value.into()));
        client
    }

    /// Its headers, for a request that is written by hand.
    pub(crate) fn header_lines(&self) -> String {
        self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect()
    }

    /// Dropping the response or the future closes the connection.
    pub(crate) async fn open(&self, method: &str, path: &str, body: impl Into<Bytes>) -> Response<Incoming> {
        self.try_open(method, path, body).await.unwrap()
    }

    pub(crate) async fn is_listening(&self) -> bool {
        self.try_open("GET", "/", "").await.is_ok()
    }

    /// The result, unless the server is gone.
    pub(crate) async fn attempt(&self, tool: &str, arguments: Value) -> Option<Value> {
        let call = message("tools/call", json!({"name": tool, "arguments": arguments}));
        let body = self.try_open("POST", "/mcp", call).await.ok()?.collect().await.ok()?.to_bytes();
        Some(serde_json::from_slice::<Value>(&body).ok()?["result"].take())
    }

    #[expect(clippy::disallowed_methods, reason = "a test plays the client")]
    async fn try_open(&self, method: &str, path: &str, body: impl Into<Bytes>) -> anyhow::Result<Response<Incoming>> {
        let stream = tokio::net::TcpStream::connect(("127.0.0.1", self.port)).await?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let mut request = Request::builder().method(method).uri(path).body(Full::new(body.into())).unwrap();
        for (name, value) in [("host", format!("127.0.0.1:{}", self.port))].iter().chain(&self.headers) {
            request.headers_mut().insert(*name, value.parse().unwrap());
        }
        Ok(sender.send_request(request).await?)
    }

    pub(crate) async fn send(&self, method: &str, path: &str, body: impl Into<Bytes>) -> Answer {
        let (head, body) = self.open(method, path, body).await.into_parts();
        let body = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
        Answer { status: head.status.as_u16(), headers: head.headers, body }
    }

    pub(crate) async fn rpc(&self, method: &str, params: Value) -> Answer {
        self.send("POST", "/mcp", message(method, params)).await
    }

    pub(crate) async fn call(&self, tool: &str, arguments: Value) -> Value {
        let answer = self.rpc("tools/call", json!({"name": tool, "arguments": arguments})).await;
        answer.json().get("result").unwrap_or_else(|| panic!("{answer:?}")).clone()
    }

    async fn outcome(&self, tool: &str, arguments: Value, is_error: bool) -> String {
        let result = self.call(tool, arguments.clone()).await;
        let said = text(&result["content"][0]["text"]);
        assert_eq!(result["isError"], is_error, "{tool} {arguments}: {said}");
        let is_fence = |line: &&str| line.starts_with("<untrusted-") || line.starts_with("</untrusted-");
        said.lines().filter(|line| !is_fence(line)).collect::<Vec<_>>().join("\n")
    }

    /// The result's text, without its fence.
    pub(crate) async fn ok(&self, tool: &str, arguments: Value) -> String {
        self.outcome(tool, arguments, false).await
    }

    pub(crate) async fn error(&self, tool: &str, arguments: Value) -> String {
        self.outcome(tool, arguments, true).await
    }

    /// The typed result, for an agent without a fence.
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

    pub(crate) async fn show(&self, site: &Site, html: &str) -> String {
        self.go(&site.put("/page", html).url("/page")).await
    }

    pub(crate) async fn click(&self, selector: &str) -> String {
        self.ok("click", json!({"selector": selector})).await
    }

    pub(crate) async fn evaluate(&self, expression: &str) -> String {
        self.ok("evaluate", json!({"expression": expression})).await
    }

    pub(crate) async fn type_text(&self, selector: &str, text: &str) -> String {
        self.ok("type_text", json!({"selector": selector, "text": text})).await
    }

    /// The result of a tool that is given no argument.
    pub(crate) async fn plain(&self, tool: &str) -> String {
        self.ok(tool, json!({})).await
    }

    pub(crate) async fn snapshot(&self) -> String {
        self.ok("snapshot", json!({})).await
    }

    pub(crate) async fn tool_names(&self) -> Vec<String> {
        let listed = self.rpc("tools/list", json!({})).await.json();
        listed["result"]["tools"].as_array().unwrap().iter().map(|tool| text(&tool["name"]).to_owned()).collect()
    }

    /// The same client in a session of one of the revisions that have them.
    pub(crate) async fn in_session(&self, revision: &str) -> Self {
        self.in_able_session(revision, json!({})).await
    }

    pub(crate) async fn in_able_session(&self, revision: &str, capabilities: Value) -> Self {
        let client = self.just_opened(revision, capabilities).await;
        let ready = json!({"jsonrpc": "2.0", "method": "notifications/initialized"}).to_string();
        assert_eq!(client.send("POST", "/mcp", ready).await.status, 202);
        client
    }

    pub(crate) async fn just_opened(&self, revision: &str, capabilities: Value) -> Self {
        let client = self.with("accept", "application/json, text/event-stream");
        let hello = json!({"protocolVersion": revision, "capabilities": capabilities, "clientInfo": {"name": "test", "version": "1"}});
        let answer = client.rpc("initialize", hello).await;
        assert_eq!(answer.json()["result"]["protocolVersion"], revision);
        client.with("mcp-session-id", answer.headers["mcp-session-id"].to_str().unwrap())
    }
}

pub(crate) fn message(method: &str, params: Value) -> String {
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
