//! The benchmark's upstream: it does as little as an MCP server can. It prints its port, and lists `COUNT` tools.
//! With the argument `stdio` it speaks on its standard streams instead.

use std::io::{self, Write};

use http_body_util::{BodyExt, Full};
use hyper::{
    Method, Request, Response,
    body::{Bytes, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    id: Value,
    method: String,
    params: Params,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Params {
    arguments: Arguments,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    text: Value,
}

fn tool(number: usize) -> Value {
    let name = if number == 0 { "echo".to_owned() } else { format!("echo_{number}") };
    let text = json!({"type": "string", "description": "The text to give back."});
    let schema =
        json!({"type": "object", "properties": {"text": text, "times": {"type": "integer"}}, "required": ["text"]});
    let description = format!("Gives back the text that it is given, as tool {number} of many does.");
    json!({"name": name, "description": description, "inputSchema": schema, "annotations": {"readOnlyHint": true}})
}

/// Gives `None` for a notification.
fn answer(message: &[u8], tool_count: usize) -> serde_json::Result<Option<String>> {
    let Message { id, method, params } = serde_json::from_slice(message)?;
    let outcome = match method.as_str() {
        _ if id.is_null() => return Ok(None),
        "tools/call" => format!(r#""result":{{"content":[{{"type":"text","text":{}}}]}}"#, params.arguments.text),
        "tools/list" => format!(r#""result":{}"#, json!({"tools": Vec::from_iter((0..tool_count).map(tool))})),
        "initialize" => {
            r#""result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"echo","version":"1"}}"#.to_owned()
        }
        _ => r#""error":{"code":-32601,"message":"Method not found"}"#.to_owned(),
    };
    Ok(Some(format!(r#"{{"jsonrpc":"2.0","id":{id},{outcome}}}"#)))
}

async fn handle_request(
    request: Request<Incoming>,
    tool_count: usize,
) -> Result<Response<Full<Bytes>>, Box<dyn std::error::Error + Send + Sync>> {
    if request.method() != Method::POST {
        return Ok(Response::builder().status(405).body(Full::default())?);
    }
    Ok(match answer(&request.into_body().collect().await?.to_bytes(), tool_count)? {
        Some(body) => Response::builder().header("content-type", "application/json").body(body.into())?,
        None => Response::builder().status(202).body(Full::default())?,
    })
}

fn serve_standard_streams() -> io::Result<()> {
    for line in io::stdin().lines() {
        if let Some(reply) = answer(line?.as_bytes(), 1)? {
            io::stdout().write_all((reply + "\n").as_bytes())?;
        }
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    if std::env::args().any(|argument| argument == "stdio") {
        return serve_standard_streams();
    }
    let tool_count = std::env::args().nth(1).and_then(|count| count.parse().ok()).unwrap_or(1);
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    writeln!(io::stdout(), "{}", listener.local_addr()?.port())?;
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        tokio::spawn(
            http1::Builder::new()
                .serve_connection(TokioIo::new(stream), service_fn(move |request| handle_request(request, tool_count))),
        );
    }
}
