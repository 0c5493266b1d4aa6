//! Builds the HTTP client for S3. A transfer fails when it stalls, and not because it is long.

use std::time::Duration;

use object_store::{
    ClientOptions,
    client::{HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector},
};

const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// The read time-out also runs while a request is being sent, so it suits only bodies up to this size.
const MAX_SMALL_BODY_BYTES: usize = 256 << 10;
/// The kernel ends an upload that has made no progress for 30 s, since reqwest sets `TCP_USER_TIMEOUT`. This is for a
/// server that takes a whole part and never answers. A part needs no more speed than the largest small body does.
const PART_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Debug)]
pub(super) struct IdleTimeoutConnector;

#[derive(Debug)]
struct Clients {
    small_bodies: HttpClient,
    large_bodies: HttpClient,
}

impl HttpConnector for IdleTimeoutConnector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let connect = |options: ClientOptions| ReqwestConnector::default().connect(&options);
        Ok(HttpClient::new(Clients {
            small_bodies: connect(options.clone().with_timeout_disabled().with_read_timeout(IDLE_TIMEOUT))?,
            large_bodies: connect(options.clone().with_timeout(PART_TIMEOUT))?,
        }))
    }
}

#[async_trait::async_trait]
impl HttpService for Clients {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let is_small = request.body().content_length() <= MAX_SMALL_BODY_BYTES;
        let client = if is_small { &self.small_bodies } else { &self.large_bodies };
        client.execute(request).await
    }
}
