//! Reads a response's body as its server meant it, within a limit.

use std::{
    io::{self, Write},
    mem,
    pin::Pin,
    task::{Context, Poll, ready},
};

use brotli_decompressor::DecompressorWriter;
use flate2::write::{MultiGzDecoder, ZlibDecoder};
use http_body_util::BodyExt;
use hyper::{
    Response,
    body::{Body, Bytes, Frame, Incoming},
    header::CONTENT_ENCODING,
};

use crate::error::{UpstreamError, UpstreamResult};

pub(crate) const MAX_MESSAGE_BYTES: usize = 32 << 20;
const BROTLI_BUFFER_BYTES: usize = 16 << 10;

/// Undoes a body's compression as the body arrives. Guichet asks for none, and some servers compress all the same.
pub(crate) struct ResponseBody {
    body: Incoming,
    decoder: Option<Decoder>,
}

enum Decoder {
    Gzip(Box<MultiGzDecoder<BoundedBuffer>>),
    Deflate(Box<ZlibDecoder<BoundedBuffer>>),
    Brotli(Box<DecompressorWriter<BoundedBuffer>>),
}

/// Takes what one piece of a body unpacks to, which may be a million times its size.
#[derive(Default)]
struct BoundedBuffer {
    bytes: Vec<u8>,
    is_overfull: bool,
}

impl ResponseBody {
    pub(crate) fn decode(response: Response<Incoming>) -> UpstreamResult<Response<Self>> {
        let encoding = response.headers().get(CONTENT_ENCODING).map(|name| name.as_bytes().to_ascii_lowercase());
        let buffer = BoundedBuffer::default();
        let decoder = match encoding.as_deref() {
            Some(b"gzip" | b"x-gzip") => Some(Decoder::Gzip(Box::new(MultiGzDecoder::new(buffer)))),
            Some(b"deflate") => Some(Decoder::Deflate(Box::new(ZlibDecoder::new(buffer)))),
            Some(b"br") => Some(Decoder::Brotli(Box::new(DecompressorWriter::new(buffer, BROTLI_BUFFER_BYTES)))),
            Some(b"zstd") => {
                let cause = "Its answer is compressed with zstd, which was not asked for and cannot be read.";
                return Err(UpstreamError::Broken(cause.to_owned()));
            }
            // Servers also put a charset or the word "none" there.
            _ => None,
        };
        Ok(response.map(|body| Self { body, decoder }))
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = UpstreamError;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<UpstreamResult<Frame<Bytes>>>> {
        let Some(frame) = ready!(Pin::new(&mut self.body).poll_frame(context)) else { return Poll::Ready(None) };
        let frame = frame?;
        Poll::Ready(Some(match (&mut self.decoder, frame.data_ref()) {
            (Some(decoder), Some(packed)) => decoder.unpack(packed).map(Frame::data),
            _ => Ok(frame),
        }))
    }
}

impl Decoder {
    fn unpack(&mut self, packed: &[u8]) -> UpstreamResult<Bytes> {
        let feed = |decoder: &mut dyn Write| decoder.write_all(packed).and_then(|()| decoder.flush());
        let (outcome, buffer) = match self {
            Self::Gzip(decoder) => (feed(decoder), decoder.get_mut()),
            Self::Deflate(decoder) => (feed(decoder), decoder.get_mut()),
            Self::Brotli(decoder) => (feed(decoder), decoder.get_mut()),
        };
        match outcome {
            Ok(()) => Ok(mem::take(&mut buffer.bytes).into()),
            Err(_) if buffer.is_overfull => Err(UpstreamError::TooLarge { max_bytes: MAX_MESSAGE_BYTES }),
            Err(error) => Err(UpstreamError::Broken(format!("Its compressed answer is damaged: {error}."))),
        }
    }
}

impl Write for BoundedBuffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.is_overfull |= self.bytes.len() + bytes.len() > MAX_MESSAGE_BYTES;
        if self.is_overfull { Err(io::ErrorKind::FileTooLarge.into()) } else { self.bytes.write(bytes) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) async fn read_body(response: Response<ResponseBody>, max_bytes: usize) -> UpstreamResult<Vec<u8>> {
    let mut body = response.into_body();
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        if let Some(data) = frame?.data_ref() {
            bytes.extend_from_slice(data);
        }
        if bytes.len() > max_bytes {
            return Err(UpstreamError::TooLarge { max_bytes });
        }
    }
    Ok(bytes)
}
