//! Remembers the sinks, the recipients and the scripts that the operator has approved in a conversation.

use std::collections::{HashMap, HashSet};

use super::{
    outbound::Sink,
    reach::{Reach, without_duplicates},
    recipients::{Recipient, Usage},
    review::{Leak, ReviewedScript},
};
use crate::network::domain::DomainPattern;

const MAX_APPROVED_RECIPIENTS: usize = 10_000;

#[derive(Default)]
pub(super) struct FlowApprovals {
    /// Maps a sink to how many of the private reads, counted from the first, may go there.
    sinks: HashMap<Sink, usize>,
    /// Maps a recipient's value to the widest usage that was approved.
    recipients: HashMap<String, Usage>,
    /// Holds the hashes of the scripts that the operator was shown and allowed for the session.
    script_hashes: HashSet<u64>,
    /// Holds the sites of all those scripts.
    script_sites: Vec<DomainPattern>,
}

impl FlowApprovals {
    pub(super) fn approve_leak(&mut self, leak: &Leak) {
        let read_count = self.sinks.entry(leak.sink.clone()).or_default();
        *read_count = leak.read_count.max(*read_count);
    }

    pub(super) fn covers_leak(&self, leak: &Leak) -> bool {
        self.read_count_for(&leak.sink) >= leak.read_count
    }

    /// Says how many of the private reads may go to `sink`.
    pub(super) fn read_count_for(&self, sink: &Sink) -> usize {
        self.sinks.get(sink).copied().unwrap_or(0)
    }

    pub(super) fn sinks(&self) -> impl Iterator<Item = &Sink> {
        self.sinks.keys()
    }

    pub(super) fn withdraw_sink(&mut self, name: &str) {
        self.sinks.retain(|sink, _| sink.to_string() != name);
    }

    /// Approves as many of `recipients` as there is room for. The others will ask again.
    pub(super) fn approve_recipients(&mut self, recipients: &[Recipient]) {
        let room = MAX_APPROVED_RECIPIENTS - self.recipients.len();
        for recipient in recipients.iter().take(room) {
            let usage = self.recipients.entry(recipient.value.clone()).or_insert(recipient.usage);
            *usage = recipient.usage.max(*usage);
        }
    }

    pub(super) fn covers_recipient(&self, recipient: &Recipient) -> bool {
        self.recipients.get(&recipient.value).is_some_and(|usage| *usage >= recipient.usage)
    }

    /// Whether `recipient` is approved for any usage at all.
    pub(super) fn knows_recipient(&self, recipient: &Recipient) -> bool {
        self.recipients.contains_key(&recipient.value)
    }

    pub(super) fn approve_script(&mut self, script: &ReviewedScript) {
        self.script_hashes.insert(script.hash);
        self.script_sites = without_duplicates(self.script_sites.iter().chain(&script.sites).cloned());
    }

    /// Gives a script that the operator was shown its own sites, and confines any other to the sites of those.
    pub(super) fn reach_of(&self, script: Option<&ReviewedScript>) -> Reach {
        match script {
            Some(script) if self.script_hashes.contains(&script.hash) => Reach::Sites(script.sites.clone()),
            Some(_) | None => Reach::Confined(self.script_sites.clone()),
        }
    }
}
