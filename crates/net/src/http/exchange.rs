//! One request and its answer, over a connection that the dialer has made.

use std::{
    io::{self, Read},
    sync::{Arc, LazyLock},
};

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use guichet_core::{
    error::{ToolError, ToolResult},
    network::domain::{Destination, Host},
};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::{
    Request,
    body::{Bytes, Incoming},
    client::conn::http1::{SendRequest, handshake},
    header::CONTENT_ENCODING,
    http::response::Parts,
};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::{
    TlsConnector,
    rustls::{ClientConfig, RootCertStore, crypto::ring, pki_types::ServerName},
};

pub(super) const USER_AGENT: &str = concat!("Guichet/", env!("CARGO_PKG_VERSION"));
const MAX_BODY_BYTES: usize = 16 << 20;

static TLS: LazyLock<TlsConnector> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(crate::TRUSTED_ROOTS.iter().cloned());
    #[expect(deprecated, reason = "ring builds with no more than a C compiler")]
    let config = ClientConfig::builder_with_provider(ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().expect("ring has both versions of TLS");
    Arc::new(config.with_root_certificates(roots).with_no_client_auth()).into()
});

/// An answer whose body is yet to be read. Dropping it closes the connection.
pub(super) struct Answer {
    pub(super) head: Parts,
    body: Incoming,
}

pub(super) async fn send(
    stream: TcpStream,
    to: &Destination,
    is_secure: bool,
    request: Request<Full<Bytes>>,
) -> ToolResult<Answer> {
    let mut sender = open(stream, to, is_secure).await.map_err(|error| {
        ToolError::failed(format!("No secure connection to {to} could be made, so nothing was sent."))
            .with_detail(error.to_string())
    })?;
    let (head, body) = sender.send_request(request).await.map_err(|error| broken(&error))?.into_parts();
    Ok(Answer { head, body })
}

/// The connection lasts while the sender does, or an answer's body.
pub(super) async fn open(stream: TcpStream, to: &Destination, is_secure: bool) -> io::Result<SendRequest<Full<Bytes>>> {
    if !is_secure {
        return speak(stream).await;
    }
    let name = match &to.host {
        Host::Address(address) => (*address).into(),
        Host::Name(name) => ServerName::try_from(name.clone()).map_err(io::Error::other)?,
    };
    speak(TLS.connect(name, stream).await?).await
}

async fn speak(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> io::Result<SendRequest<Full<Bytes>>> {
    let (sender, connection) = handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
    tokio::spawn(connection);
    Ok(sender)
}

fn broken(cause: &dyn std::error::Error) -> ToolError {
    ToolError::failed("The server's answer broke off or cannot be read. The request may have had its effect.")
        .with_detail(cause.to_string())
}

fn too_large() -> ToolError {
    ToolError::failed(format!(
        "The answer is larger than the limit of {} MiB. Download it with navigate.",
        MAX_BODY_BYTES >> 20
    ))
}

impl Answer {
    /// The body is decompressed.
    pub(super) async fn read(self) -> ToolResult<(Parts, Vec<u8>)> {
        let sent = Limited::new(self.body, MAX_BODY_BYTES).collect().await;
        let sent = sent
            .map_err(|error| if error.is::<LengthLimitError>() { too_large() } else { broken(&*error) })?
            .to_bytes();
        let coding = self.head.headers.get(CONTENT_ENCODING).filter(|_| !sent.is_empty());
        let decoder: Box<dyn Read + Send> = match coding.map(|coding| coding.as_bytes().to_ascii_lowercase()).as_deref()
        {
            None | Some(b"identity") => return Ok((self.head, sent.into())),
            Some(b"gzip" | b"x-gzip") => Box::new(MultiGzDecoder::new(&sent[..])),
            Some(b"deflate") => Box::new(ZlibDecoder::new(&sent[..])),
            Some(_) => {
                return Err(ToolError::failed("The answer is compressed with something other than gzip or deflate."));
            }
        };
        let mut body = Vec::new();
        decoder.take(MAX_BODY_BYTES as u64 + 1).read_to_end(&mut body).map_err(|error| broken(&error))?;
        if body.len() > MAX_BODY_BYTES { Err(too_large()) } else { Ok((self.head, body)) }
    }
}
