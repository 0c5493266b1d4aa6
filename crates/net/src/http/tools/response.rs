//! Reads a response whole, within a limit on its size, and presents it as a tool's result.

use std::{collections::BTreeMap, fmt::Display, io::Read};

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use guichet_core::{
    error::{ToolError, ToolResult},
    tool::output::Reply,
};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::{
    HeaderMap, Response,
    body::{Bytes, Incoming},
    header::{CONTENT_ENCODING, HeaderValue},
};
use schemars::JsonSchema;
use serde::Serialize;
use url::Url;

use super::charset::{self, Decoded};

/// Limits a body both as it was sent and once it is decompressed.
const MAX_BODY_BYTES: usize = 16 << 20;
/// Lists the codings that [`decompress`] reads.
pub(super) const ACCEPTED_ENCODINGS: HeaderValue = HeaderValue::from_static("gzip, deflate");

#[derive(Serialize, JsonSchema)]
pub(super) struct HttpResponse {
    pub(super) status: u16,
    status_text: String,
    /// Whether the status is from 200 to 299.
    pub(super) ok: bool,
    /// After any redirects.
    #[schemars(with = "String")]
    pub(super) url: Url,
    /// By their names in lower case.
    headers: BTreeMap<String, String>,
    pub(super) body: String,
    /// Whether the body was left out, because it is not text.
    pub(super) binary: bool,
    #[serde(skip)]
    pub(super) is_garbled: bool,
}

impl Reply for HttpResponse {
    fn text(&self) -> String {
        let headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
        format!("HTTP {} {} from {}\n{headers}\n{}", self.status, self.status_text, self.url, self.body)
    }

    fn advice(&self) -> Option<String> {
        let advice = "The body is not text, and was left out. Download it with navigate, and then call read_file.";
        if self.binary { Some(advice.to_owned()) } else { None }
    }
}

impl HttpResponse {
    /// `name` must be in lower case.
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    pub(super) async fn read(url: Url, response: Response<Incoming>) -> ToolResult<Self> {
        let (head, body) = response.into_parts();
        let body = match Limited::new(body, MAX_BODY_BYTES).collect().await {
            Ok(body) => body.to_bytes(),
            Err(error) if error.is::<LengthLimitError>() => return Err(too_large()),
            Err(error) => return Err(broken_response(error)),
        };
        let body = decompress(head.headers.get(CONTENT_ENCODING), body)?;
        let headers = join_headers(&head.headers);
        let decoded = charset::decode(headers.get("content-type").map(String::as_str), &body);
        let binary = decoded.is_none();
        let Decoded { text, is_garbled } = decoded.unwrap_or_default();
        Ok(Self {
            status: head.status.as_u16(),
            status_text: head.status.canonical_reason().unwrap_or_default().to_owned(),
            ok: head.status.is_success(),
            url,
            headers,
            body: text,
            binary,
            is_garbled,
        })
    }
}

/// Joins the values of a repeated header with commas.
fn join_headers(headers: &HeaderMap) -> BTreeMap<String, String> {
    let mut joined = BTreeMap::new();
    for name in headers.keys() {
        let values = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        joined.insert(name.to_string(), Vec::from_iter(values).join(", "));
    }
    joined
}

/// `tower-http` does not serve here: it reads only a gzip's first member, and takes headers out of the response.
fn decompress(coding: Option<&HeaderValue>, body: Bytes) -> ToolResult<Bytes> {
    let coding = match coding {
        Some(coding) if !body.is_empty() => coding.as_bytes().to_ascii_lowercase(),
        _ => return Ok(body),
    };
    match coding.as_slice() {
        b"identity" => Ok(body),
        b"gzip" | b"x-gzip" => read_within_limit(MultiGzDecoder::new(&body[..])),
        b"deflate" => read_within_limit(ZlibDecoder::new(&body[..])),
        _ => Err(ToolError::failed("The answer is compressed with something other than gzip or deflate.")),
    }
}

fn read_within_limit(decoder: impl Read) -> ToolResult<Bytes> {
    let mut body = Vec::new();
    decoder.take(MAX_BODY_BYTES as u64 + 1).read_to_end(&mut body).map_err(broken_response)?;
    if body.len() > MAX_BODY_BYTES { Err(too_large()) } else { Ok(body.into()) }
}

pub(super) fn broken_response(cause: impl Display) -> ToolError {
    ToolError::failed("The server's answer broke off or cannot be read. The request may have had its effect.")
        .with_detail(cause.to_string())
}

fn too_large() -> ToolError {
    let limit = MAX_BODY_BYTES >> 20;
    ToolError::failed(format!("The answer is larger than the limit of {limit} MiB. Download it with navigate."))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::{Compression, write::GzEncoder};

    use super::*;

    fn gzip(text: &str) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    }

    #[test]
    fn every_member_of_a_gzip_is_read() {
        let body = [gzip("first "), gzip("second")].concat();
        assert_eq!(decompress(Some(&HeaderValue::from_static("X-Gzip")), body.into()).unwrap(), "first second");
    }

    #[test]
    fn an_empty_body_needs_no_known_coding() {
        assert_eq!(decompress(Some(&HeaderValue::from_static("br")), Bytes::new()).unwrap(), "");
    }
}
