//! Reads and shortens the addresses that pages give.

use guichet_core::{
    network::{domain::Destination, site::Site},
    text::cut,
};
use url::Url;

const MAX_URL_CHARS: usize = 1000;

/// A page chooses how long its addresses are.
pub(crate) fn short_url(url: &str) -> String {
    let start = cut(url, MAX_URL_CHARS);
    if start.len() < url.len() { format!("{start}…") } else { url.to_owned() }
}

pub(crate) fn without_query(url: &Url) -> String {
    short_url(&format!("{}{}", Site::of(url), url.path()))
}

/// Returns the address as the operator is shown it in a request for approval. A blank page has none.
pub(crate) fn url_for_approval(url: &str) -> Option<String> {
    let url = Url::parse(url).ok()?;
    if url.has_host() { Some(without_query(&url)) } else { None }
}

pub(crate) fn destination_of(url: &str) -> Option<Destination> {
    Destination::of(&url.parse().ok()?)
}
