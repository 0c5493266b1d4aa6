//! Follows one of an upstream's resources, for as long as the client listens and the agent may read it.

use std::{sync::Arc, time::Duration};

use guichet_core::{
    error::{ToolError, ToolResult},
    spec::ToolSpec,
    tool::{call::Call, output::Output, relay::Relayed},
};
use serde_json::{Map, Value, json};
use tokio::{
    sync::{broadcast::error::RecvError, mpsc},
    time::{sleep, timeout},
};

use crate::{
    client::{Era, McpClient, Session, UpstreamRequest},
    error::{UpstreamError, UpstreamResult},
    transport::ConnectionUse,
};

const STREAM_CHECK_INTERVAL: Duration = Duration::from_secs(5);
const MIN_RESUBSCRIBE_DELAY: Duration = Duration::from_secs(5);
const MAX_RESUBSCRIBE_DELAY: Duration = Duration::from_secs(600);
const UNSUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(5);

/// Returns once the server has taken the subscription, which then goes on in a task of its own.
pub(super) async fn subscribe(
    client: McpClient,
    call: &Call,
    tool: &ToolSpec,
    params: Map<String, Value>,
) -> ToolResult<Output> {
    let relay = call.relay.as_ref().ok_or_else(|| ToolError::invalid("Only an MCP client can subscribe."))?;
    let subscription = Subscription { client, tool: tool.clone(), params, subscriber: relay.sender.clone() };
    let session = subscription.open().await.map_err(|error| subscription.client.context().explain(error))?;
    guichet_core::spawn(subscription.run(session));
    Ok(Output::default())
}

struct Subscription {
    client: McpClient,
    tool: ToolSpec,
    params: Map<String, Value>,
    subscriber: mpsc::Sender<Relayed>,
}

impl Subscription {
    async fn open(&self) -> UpstreamResult<Arc<Session>> {
        let session = self.client.session().await?;
        // In the stateless era the request is itself the stream, so `until_lost` sends it.
        if session.era == Era::Stateless {
            return Ok(session);
        }
        self.client.ensure_listening(&session).await;
        self.client.request(UpstreamRequest::new("resources/subscribe", self.params.clone())).await?;
        // The request may have had to open another session.
        let session = self.client.session().await?;
        self.client.ensure_listening(&session).await;
        Ok(session)
    }

    async fn run(self, session: Arc<Session>) {
        let context = self.client.context();
        let mut session = Some(session);
        tokio::select! {
            () = self.follow(&mut session) => {}
            () = self.subscriber.closed() => {}
            // These two close the session, and the subscription with it.
            () = context.conversation.ended.cancelled() => return,
            () = context.server.closing.cancelled() => return,
        }
        if let Some(session) = session
            && session.era == Era::Sessions
            && let Err(error) = self.unsubscribe(&session).await
        {
            context.log_failure("unsubscribe from a resource", &error);
        }
    }

    /// Subscribes again whenever the stream is lost, since a server that was restarted has forgotten the subscription.
    async fn follow(&self, session: &mut Option<Arc<Session>>) {
        let mut delay = MIN_RESUBSCRIBE_DELAY;
        loop {
            if let Some(session) = session {
                tokio::select! {
                    () = self.relay_updates(session) => return,
                    () = self.until_lost(session) => {}
                }
            }
            sleep(delay).await;
            delay = MAX_RESUBSCRIBE_DELAY.min(2 * delay);
            if !self.is_granted() {
                return;
            }
            *session = match self.open().await {
                Ok(session) => Some(session),
                Err(error) => {
                    self.client.context().log_failure("subscribe to a resource again", &error);
                    None
                }
            };
        }
    }

    async fn relay_updates(&self, session: &Session) {
        let mut updates = session.inbox.subscribe_to_updates();
        loop {
            match updates.recv().await {
                Ok(uri) if self.params["uri"] != uri => continue,
                // An update that was missed may have been of this resource.
                Ok(_) | Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => return,
            }
            if !self.is_granted() || self.subscriber.send(Relayed::Updated).await.is_err() {
                return;
            }
        }
    }

    async fn until_lost(&self, session: &Session) {
        if session.era == Era::Stateless {
            let wanted = json!({"resourceSubscriptions": [self.params["uri"]]});
            let params = Map::from_iter([("notifications".to_owned(), wanted)]);
            let mut request = UpstreamRequest::new("subscriptions/listen", params);
            request.connection_use = ConnectionUse::Dedicated;
            if let Err(error) = self.client.exchange(session, &request).await {
                self.client.context().log_failure("listen for a resource's updates", &error);
            }
            return;
        }
        while session.inbox.is_listening() {
            sleep(STREAM_CHECK_INTERVAL).await;
        }
    }

    async fn unsubscribe(&self, session: &Session) -> UpstreamResult<()> {
        let request = UpstreamRequest::new("resources/unsubscribe", self.params.clone());
        let sending = timeout(UNSUBSCRIBE_TIMEOUT, self.client.exchange(session, &request));
        sending.await.map_err(|_| UpstreamError::TimedOut(UNSUBSCRIBE_TIMEOUT))??;
        Ok(())
    }

    fn is_granted(&self) -> bool {
        self.client.context().is_granted(&self.tool)
    }
}
