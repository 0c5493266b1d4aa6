//! Follows one of an upstream's resources, for as long as the client listens and the agent may read it.

use std::{sync::Arc, time::Duration};

use guichet_core::{
    error::{ToolError, ToolResult},
    policy::grant::access,
    spec::ToolSpec,
    tool::{call::Call, output::Output, relay::Relayed},
};
use serde_json::{Map, Value, json};
use tokio::{
    sync::{broadcast::error::RecvError, mpsc},
    time::{sleep, timeout},
};

use crate::{
    failure::Attempt,
    link::{Caller, Lasting},
    session::{Era, Session},
    upstream_request::UpstreamRequest,
};

const POLL_INTERVAL: Duration = Duration::from_secs(5);
const MAX_BACKOFF: Duration = Duration::from_secs(600);

struct Subscription {
    caller: Caller,
    tool: ToolSpec,
    params: Map<String, Value>,
    client: mpsc::Sender<Relayed>,
}

impl Caller {
    pub(crate) async fn subscribe(
        &self,
        call: &Call,
        tool: &ToolSpec,
        params: Map<String, Value>,
    ) -> ToolResult<Output> {
        let relay = call.relay.as_ref().ok_or_else(|| ToolError::invalid("Only an MCP client can subscribe."))?;
        let subscription =
            Subscription { caller: self.clone(), tool: tool.clone(), params, client: relay.sender.clone() };
        let session = subscription.begin().await.map_err(|failure| self.explain(failure))?;
        tokio::spawn(subscription.keep(session));
        Ok(Output::default())
    }
}

impl Subscription {
    async fn begin(&self) -> Attempt<Arc<Session>> {
        let caller = &self.caller;
        let session = caller.session().await?;
        if session.era == Era::Stateless {
            return Ok(session);
        }
        caller.listen(&session).await;
        caller.request(UpstreamRequest::new("resources/subscribe", self.params.clone())).await?;
        let session = caller.session().await?;
        caller.listen(&session).await;
        Ok(session)
    }

    async fn keep(self, session: Arc<Session>) {
        let Caller { link, conversation, .. } = &self.caller;
        let mut session = Some(session);
        let mut pause = POLL_INTERVAL;
        // A server that was restarted has forgotten it.
        let follow = async {
            loop {
                if let Some(session) = &session {
                    tokio::select! {
                        () = self.pass_on(session) => return,
                        () = self.until_lost(session) => {}
                    }
                }
                sleep(pause).await;
                if !self.is_granted() {
                    return;
                }
                (session, pause) = (self.begin().await.ok(), MAX_BACKOFF.min(2 * pause));
            }
        };
        tokio::select! {
            () = follow => {}
            () = self.client.closed() => {}
            () = conversation.ended.cancelled() => return,
            () = link.closing.cancelled() => return,
        }
        if let Some(session) = session.filter(|session| session.era == Era::Sessions) {
            let farewell = UpstreamRequest::new("resources/unsubscribe", self.params);
            let _ = timeout(POLL_INTERVAL, self.caller.exchange(&session, &farewell)).await;
        }
    }

    fn is_granted(&self) -> bool {
        let conversation = &self.caller.conversation;
        access(&conversation.project().settings, conversation.key.who(), &self.tool).is_some()
    }

    async fn pass_on(&self, session: &Session) {
        let mut updates = session.inbox.updates.subscribe();
        loop {
            match updates.recv().await {
                Ok(uri) if self.params["uri"] != uri => {}
                Ok(_) | Err(RecvError::Lagged(_)) if self.is_granted() => {
                    drop(self.client.send(Relayed::Updated).await)
                }
                Ok(_) | Err(_) => return,
            }
        }
    }

    async fn until_lost(&self, session: &Session) {
        if session.era == Era::Stateless {
            let wanted = json!({"resourceSubscriptions": [self.params["uri"]]});
            let listen =
                UpstreamRequest::new("subscriptions/listen", Map::from_iter([("notifications".to_owned(), wanted)]));
            return drop(self.caller.exchange(session, &UpstreamRequest { lasting: Lasting::Yes, ..listen }).await);
        }
        while session.inbox.is_listening() {
            sleep(POLL_INTERVAL).await;
        }
    }
}
