//! Posts a notice to a project's webhook, as Slack or ntfy takes it.

use std::{sync::Arc, time::Duration};

use anyhow::{anyhow, ensure};
use guichet_core::{
    names::ProjectName,
    policy::network::{NetworkPolicy, Purpose},
    settings::{project::Project, webhook::WebhookFormat},
};
use guichet_net::{
    Dialer,
    http::{ConnectOptions, HttpClient, OutboundRequest},
};
use guichet_store::Store;
use hyper::{
    HeaderMap, Method,
    header::{CONTENT_TYPE, HeaderValue},
};
use serde_json::json;
use tokio::sync::watch;

use super::{Channel, Notice, SEND_TIMEOUT, escape_markup};

pub(super) struct WebhookSender {
    /// This is the project as it is published, so it has no webhook that waits for the operator's yes.
    project: watch::Receiver<Arc<Project>>,
    store: Arc<Store>,
    http: HttpClient,
}

impl WebhookSender {
    pub(super) fn new(project: watch::Receiver<Arc<Project>>, store: Arc<Store>, dialer: Dialer) -> Self {
        Self { project, store, http: HttpClient::new(dialer) }
    }
}

impl Channel for WebhookSender {
    const MIN_INTERVAL: Duration = Duration::from_secs(10);
    const MAX_ATTEMPTS: u32 = 3;

    fn covers(&self, name: &ProjectName) -> bool {
        let project = self.project.borrow();
        project.name == *name && project.settings.approvals.webhook.is_some()
    }

    /// A redirect is a failure, since the operator has not agreed to where it leads.
    async fn send(&mut self, notice: &Notice) -> anyhow::Result<()> {
        let project = self.project.borrow().clone();
        let Some(webhook) = &project.settings.approvals.webhook else { return Ok(()) };
        let secrets = self.store.vault.secrets(&project.name).await?;
        let url = webhook.url.fill(&secrets).map_err(|reason| anyhow!(reason))?;
        let (headers, body) = match webhook.format {
            WebhookFormat::Slack => slack_request(notice),
            WebhookFormat::Ntfy => ntfy_request(notice)?,
        };
        let policy = NetworkPolicy::of(project.clone());
        let options = ConnectOptions { policy, purpose: Purpose::Declared, timeout: Some(SEND_TIMEOUT) };
        let request = OutboundRequest { method: Method::POST, url, headers, body: body.into() };
        let sent = self.http.send(options, &request).await;
        let status = sent.map_err(|error| anyhow!("{}", secrets.redactions.apply(&error.to_string())))?.status();
        ensure!(status.is_success(), "it answers {status}");
        Ok(())
    }

    fn log_failure(&self, error: &anyhow::Error) {
        tracing::warn!("The webhook of the project {:?} failed: {error:#}", self.project.borrow().name.as_str());
    }
}

fn slack_request(notice: &Notice) -> (HeaderMap, String) {
    let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    let body = json!({"text": escape_markup(&notice.full_text()), "mrkdwn": false, "unfurl_links": false});
    (headers, body.to_string())
}

fn ntfy_request(notice: &Notice) -> anyhow::Result<(HeaderMap, String)> {
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    headers.insert("title", HeaderValue::from_static("Guichet: a call needs your approval"));
    if let Some(link) = &notice.link {
        headers.insert("click", link.parse()?);
    }
    Ok((headers, notice.full_text()))
}
