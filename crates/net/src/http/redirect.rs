//! Follows a request through its redirects. Each caller says in a policy which ones it follows, and with what.

use hyper::{Response, body::Incoming};

use super::request::OutboundRequest;

pub enum Redirect {
    /// The request has been changed into the next one.
    Follow,
    /// The response is the final one.
    Stop,
}

pub trait RedirectPolicy {
    type Error;
    const MAX_REDIRECTS: usize;

    /// Checks and sends the first request, and each that a redirect leads to.
    fn send(
        &mut self,
        request: &mut OutboundRequest,
    ) -> impl Future<Output = Result<Response<Incoming>, Self::Error>> + Send;

    /// Changes `request` into the one that `response` redirects to, if that is to be followed.
    fn redirect(
        &mut self,
        request: &mut OutboundRequest,
        response: &Response<Incoming>,
    ) -> Result<Redirect, Self::Error>;

    /// Decides the outcome when `response` is one redirect too many. `next` has not been sent.
    fn on_too_many_redirects(
        &self,
        next: &OutboundRequest,
        response: Response<Incoming>,
    ) -> Result<Response<Incoming>, Self::Error>;
}

/// Returns the final response, and leaves in `request` the request that it answers.
pub async fn follow_redirects<Policy: RedirectPolicy>(
    mut policy: Policy,
    request: &mut OutboundRequest,
) -> Result<Response<Incoming>, Policy::Error> {
    let mut redirects = 0;
    loop {
        let response = policy.send(request).await?;
        match policy.redirect(request, &response)? {
            Redirect::Stop => return Ok(response),
            Redirect::Follow if redirects < Policy::MAX_REDIRECTS => redirects += 1,
            Redirect::Follow => return policy.on_too_many_redirects(request, response),
        }
    }
}
