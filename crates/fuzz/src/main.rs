//! What must hold of each parser for any input. `scripts/fuzz` runs it, with the parser's name in `PARSER`.

#![no_main]

// These three are private to their crates, so they are built into this one too.
#[expect(dead_code, unreachable_pub, unused_imports, reason = "only the reading half is fuzzed")]
#[path = "../../browser/src/cdp/mod.rs"]
mod cdp;
#[path = "../../net/src/route.rs"]
mod route;
#[expect(dead_code, reason = "a stream is never resumed here")]
#[path = "../../upstream/src/transport/sse.rs"]
mod sse;

use std::{convert::Infallible, iter, sync::LazyLock};

use futures::FutureExt;
use guichet_core::{
    network::domain::{Destination, DomainPattern, Host},
    secret::template::{Template, TemplatePart},
};
use http_body_util::StreamBody;
use hyper::{
    Method, Uri,
    body::{Bytes, Frame},
};
use route::Route;

static CHECK: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("PARSER").as_deref() {
    Ok("domain") => |bytes| domain(&String::from_utf8_lossy(bytes)),
    Ok("template") => |bytes| template(&String::from_utf8_lossy(bytes)),
    Ok("proxy") => proxy,
    Ok("sse") => events,
    Ok("cdp") => messages,
    other => panic!("PARSER names no parser: {other:?}"),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| CHECK(bytes));

/// A pattern means the same once it is written to a file, and an error is safe to show.
fn domain(text: &str) {
    match text.parse::<DomainPattern>() {
        Ok(pattern) => assert_eq!(pattern.to_string().parse().ok(), Some(pattern)),
        Err(error) => assert!(!error.to_string().contains(['\x1b', '\r', '\0'])),
    }
    if let Some(destination) = text.parse().ok().and_then(|url| Destination::of(&url)) {
        let offered: DomainPattern = destination.to_string().parse().expect("a refusal offers a pattern");
        assert!(offered.covers(&destination));
    }
}

/// A template loses nothing but the spelling of its secrets.
fn template(text: &str) {
    let Ok(template) = text.parse::<Template>() else { return };
    let written = template.fill(|name, _| Ok(format!("{{{{secrets.{name}}}}}")), |name, _| Ok(format!("{{{name}}}")));
    let written = written.expect("every place is filled");
    assert!(written == text || template.parts.iter().any(|part| matches!(part, TemplatePart::Secret(_))));
    assert_eq!(written.parse(), Ok(template));
}

/// The host that is checked is the one that the request names, in a spelling that reads back the same.
fn proxy(target: &[u8]) {
    let Ok(uri) = Uri::try_from(target) else { return };
    for method in [Method::CONNECT, Method::GET] {
        let Some(Route::Tunnel(to) | Route::Forward(to)) = Route::of(&method, &uri) else { continue };
        assert_eq!(Host::parse(&to.host.to_string()).as_ref(), Some(&to.host));
        assert_eq!(uri.host().and_then(Host::parse), Some(to.host));
        assert_eq!(uri.port_u16().unwrap_or(80), to.port);
    }
}

/// The events are the same wherever the stream is cut.
fn events(bytes: &[u8]) {
    let [size, stream @ ..] = bytes else { return };
    let read = |size: usize| {
        let frames = stream.chunks(size).map(|chunk| Ok::<_, Infallible>(Frame::data(Bytes::copy_from_slice(chunk))));
        let mut events = sse::EventStream::new(StreamBody::new(futures::stream::iter(frames)), usize::MAX);
        let next = || events.next().now_or_never().expect("the body never waits").expect("no input is an error");
        let all = Vec::from_iter(iter::from_fn(next));
        (all, events.last_event_id, events.retry_delay)
    };
    assert_eq!(read(usize::from(*size) + 1), read(usize::MAX));
}

/// Whatever comes before a reply, its call gets it.
fn messages(bytes: &[u8]) {
    let (session, _writing) = cdp::transport::connect(tokio::io::sink());
    let call = session.call(cdp::page::Enable {});
    let pipe = [bytes, b"\0{\"id\":1,\"result\":{}}\0"].concat();
    cdp::transport::read_messages(&session, &pipe[..], |_, _| {}).now_or_never().expect("the pipe never waits");
    assert!(call.now_or_never().is_some());
}
