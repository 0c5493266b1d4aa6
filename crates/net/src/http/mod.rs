//! Holds Guichet's one HTTP client and its redirect loop, and the tools that send requests for an agent.

mod client;
mod connector;
mod error;
mod redirect;
mod request;
mod stream;
mod tools;

pub use self::{
    client::HttpClient,
    connector::ConnectOptions,
    error::{NotSent, SendError},
    redirect::{Redirect, RedirectPolicy, follow_redirects},
    request::OutboundRequest,
    tools::{FetchedPage, HTTP_SERVER, HttpTools, PageFetcher, endpoint_tools},
};
