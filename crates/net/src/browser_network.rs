//! Says where a conversation's browser may go. That is further than its agent may while the operator drives it.

use std::sync::Arc;

use guichet_core::{conversation::Conversation, network::domain::Destination, policy::network::NetworkPolicy};
use parking_lot::RwLock;

const MAX_VISITS: usize = 200;

pub struct BrowserNetwork {
    pub conversation: Arc<Conversation>,
    /// While the operator drives the browser, this lists where its tabs have gone, latest last.
    operators_visits: RwLock<Option<Vec<Destination>>>,
}

impl BrowserNetwork {
    pub fn new(conversation: Arc<Conversation>) -> Self {
        Self { conversation, operators_visits: RwLock::default() }
    }

    pub fn policy(&self) -> NetworkPolicy {
        let visited = self.operators_visits.read().clone();
        NetworkPolicy { visited, ..self.conversation.network() }
    }

    pub fn is_operator_driving(&self) -> bool {
        self.operators_visits.read().is_some()
    }

    pub fn set_operator_driving(&self, is_driving: bool) {
        *self.operators_visits.write() = if is_driving { Some(Vec::new()) } else { None };
    }

    /// Lets a tab go to `destination`, if the operator drives the browser.
    pub fn note_visit(&self, destination: Destination) {
        if let Some(visits) = self.operators_visits.write().as_mut() {
            visits.retain(|other| *other != destination);
            visits.push(destination);
            let excess = visits.len().saturating_sub(MAX_VISITS);
            visits.drain(..excess);
        }
    }
}

#[cfg(test)]
mod tests {
    use guichet_core::{conversation::ConversationKey, settings::project::Project};
    use serde_json::{from_value, json};
    use tokio::sync::watch;

    use super::*;

    #[test]
    fn the_operators_latest_visits_are_kept() {
        let key: ConversationKey = from_value(json!({"project": "shop", "agent": "local", "id": "a"})).unwrap();
        let project = watch::channel(Arc::new(Project::named(key.project.clone()))).1;
        let network = BrowserNetwork::new(Arc::new(Conversation::new(key, project)));
        let place = |number| Destination::of(&format!("https://a{number}.example").parse().unwrap()).unwrap();
        network.set_operator_driving(true);
        for number in 0..201 {
            network.note_visit(place(number));
        }
        assert_eq!(network.policy().visited, Some((1..201).map(place).collect()));
    }
}
