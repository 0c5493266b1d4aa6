//! Reviews each call against what the conversation has read and what the operator has approved.

use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use parking_lot::{Mutex, MutexGuard};
use url::Url;

use super::{
    approvals::FlowApprovals,
    explanation::{self, Explanation, FlaggedValue, Origin, Origins},
    links::{self, Links, NavigationKind},
    outbound::{Outbound, Payload, Sink},
    private_reads::PrivateReads,
    reach::Reach,
    recipients::{self, ArgumentNames, Recipient, Syntax},
    review::{Leak, Proposal, Review, ReviewedScript},
    source::{Source, list_sources},
};
use crate::{
    network::domain::Destination,
    policy::network::NetworkPolicy,
    spec::{Arguments, Effect},
};

/// Any further address in one call counts as composed by the agent.
const MAX_CHECKED_ADDRESSES: usize = 100;
/// Only this much of a result is searched for recipients. For one that is missed, the operator is still asked, and
/// only not told where it came from.
const MAX_SEARCHED_BYTES: usize = 256 << 10;

/// Holds what the flow guard remembers of one conversation.
#[derive(Default)]
pub struct FlowState {
    history: Arc<Mutex<FlowHistory>>,
    approvals: Mutex<FlowApprovals>,
}

/// Holds what has been read and sent.
#[derive(Default)]
struct FlowHistory {
    has_read_outside_text: bool,
    private_reads: PrivateReads,
    origins: Origins,
    links: Links,
    script_hasher: RandomState,
}

/// The flow guard of one conversation. Its state is locked for as long as this lives.
pub struct Flow<'a> {
    history: MutexGuard<'a, FlowHistory>,
    approvals: MutexGuard<'a, FlowApprovals>,
}

impl FlowState {
    /// Makes the state of a conversation to which the same model can turn. What is read in either counts in both, and
    /// the operator's answers count only where they were given.
    pub fn sharing_history(&self) -> Self {
        Self { history: self.history.clone(), approvals: Mutex::default() }
    }

    pub fn lock(&self) -> Flow<'_> {
        Flow { history: self.history.lock(), approvals: self.approvals.lock() }
    }
}

/// These methods record what the conversation reads and sends.
impl Flow<'_> {
    pub fn note_private(&mut self, source: Source) {
        self.history.private_reads.note(source);
    }

    /// Notes outside text that came from all of `sources`. `origin` names its place for the operator.
    pub fn note_text(&mut self, text: &str, sources: &[Source], origin: &str) {
        self.history.has_read_outside_text = true;
        self.history.links.note_text(text, sources);
        let searched = &text[..text.floor_char_boundary(MAX_SEARCHED_BYTES)];
        let origin = Arc::<str>::from(origin);
        for recipient in recipients::in_text(searched, Syntax::Prose) {
            // A recipient that is approved by now came from the user. A site's own name came from the call that
            // opened it.
            if !self.approvals.knows_recipient(&recipient) && recipient.value != *origin {
                self.history.origins.insert_if_new(&recipient.value, Origin::OutsideText(origin.clone()));
            }
        }
    }

    /// Notes a call that is about to run. What it hands to a site or a server may come back as a link.
    pub fn note_sent(&mut self, proposal: Proposal<'_>, review: &Review, network: &NetworkPolicy) {
        // Before any outside text, a recipient can only be the user's.
        if !self.history.has_read_outside_text {
            self.approve_recipients(review);
        }
        // A result that repeats one of these is not where it came from.
        for recipient in review.new_recipients.iter().chain(&review.other_recipients) {
            self.history.origins.insert_if_new(&recipient.value, Origin::Agent);
        }
        match proposal.outbound {
            Outbound::Nothing | Outbound::Script(_) => {}
            Outbound::Visit(url) => {
                if self.has_private_data() && !self.carries_nothing(url, network) {
                    self.history.links.note_composed(url);
                }
            }
            Outbound::Input(sink, payload) => {
                self.note_supplied(proposal.arguments);
                if let (Sink::Site(site), Payload::Opaque) = (sink, payload) {
                    self.note_rewritten(site);
                }
            }
            Outbound::Service(service) | Outbound::ClosedService(service) => {
                self.note_private(service.clone());
                self.note_supplied(proposal.arguments);
                if proposal.policy.effect == Effect::Acts && links::any_may_encode_a_link(proposal.arguments) {
                    self.history.links.distrust(service.clone());
                }
            }
        }
    }

    /// Notes arguments that a result may repeat.
    pub fn note_supplied(&mut self, arguments: &Arguments) {
        if self.has_private_data() {
            self.history.links.note_supplied(arguments);
        }
    }

    /// Notes that the agent can decide what `site` shows, in ways that no comparison of texts would find.
    pub fn note_rewritten(&mut self, site: &Destination) {
        if self.has_private_data() {
            self.history.links.distrust(Source::site(site));
        }
    }

    pub fn has_private_data(&self) -> bool {
        self.history.private_reads.count() > 0
    }
}

/// These methods decide whether a call must ask, and whether a page may make a request.
impl Flow<'_> {
    pub fn review(&self, proposal: Proposal<'_>, network: &NetworkPolicy) -> Review {
        let is_new = |recipient: &Recipient| {
            !self.approvals.covers_recipient(recipient) && proposal.needs_approval_of(recipient, network)
        };
        let (new_recipients, other_recipients) = proposal.recipients().into_iter().partition(is_new);
        let script = match proposal.outbound {
            Outbound::Script(sites) => {
                let hash = self.history.script_hasher.hash_one((proposal.arguments, sites));
                Some(ReviewedScript { hash, sites: sites.clone() })
            }
            _ => None,
        };
        Review { new_recipients, other_recipients, leaks: self.find_leaks(proposal, network), script }
    }

    /// Whether the call must ask. An answer that came since the review counts.
    pub fn objects_to(&self, review: &Review) -> bool {
        self.unapproved_recipients(review).next().is_some()
            || review.leaks.iter().any(|leak| !self.approvals.covers_leak(leak))
    }

    /// Gives the reach of a script that an answer for the session lets through.
    pub fn reach_of_script(&self, review: &Review) -> Reach {
        self.approvals.reach_of(review.script.as_ref())
    }

    /// Whether any text of the agent's may go to `site`.
    pub fn allows_text(&self, site: &Destination) -> bool {
        self.leak_to(Sink::site(site), None).is_none()
    }

    /// Whether `site` may lead to `url` by `step`. It may unless the agent had a hand in the address.
    pub fn allows_link(
        &self,
        url: &Url,
        site: Option<&Destination>,
        step: NavigationKind,
        network: &NetworkPolicy,
    ) -> bool {
        self.leak_by_address(url, None, network).is_none()
            || !self.history.links.may_be_supplied(url, site.map(Source::site).as_ref(), step)
    }

    /// Whether a page may load `url` as an image or the like. It may unless the agent had supplied its host.
    pub fn allows_asset(&self, url: &Url) -> bool {
        !self.history.links.was_host_supplied(url) || Destination::of(url).is_none_or(|site| self.allows_text(&site))
    }

    /// Whether the agent has handed an address to a site. Until it has, [`Self::allows_asset`] refuses nothing.
    pub fn has_supplied_an_address(&self) -> bool {
        self.history.links.has_supplied_an_address()
    }

    /// No recipient needs approval before the conversation has read outside text.
    fn unapproved_recipients<'a>(&self, review: &'a Review) -> impl Iterator<Item = &'a Recipient> {
        let is_unapproved = move |recipient: &&Recipient| {
            self.history.has_read_outside_text && !self.approvals.covers_recipient(recipient)
        };
        review.new_recipients.iter().filter(is_unapproved)
    }

    fn find_leaks(&self, proposal: Proposal<'_>, network: &NetworkPolicy) -> Vec<Leak> {
        if !self.has_private_data() {
            return Vec::new();
        }
        match proposal.outbound {
            Outbound::Nothing | Outbound::ClosedService(_) | Outbound::Script(_) => Vec::new(),
            Outbound::Input(_, Payload::Nothing) => Vec::new(),
            Outbound::Input(sink, Payload::Text | Payload::Opaque) => self.leaks_by_input(sink, proposal),
            Outbound::Visit(url) => Vec::from_iter(self.leak_by_address(url, None, network)),
            Outbound::Service(service) => self.leaks_through_service(service, proposal, network),
        }
    }

    fn leaks_by_input(&self, sink: &Sink, proposal: Proposal<'_>) -> Vec<Leak> {
        let mut sinks = vec![sink.clone()];
        // Code in a page can send to each site that it names.
        if proposal.policy.runs_code {
            let named = proposal.recipients();
            sinks.extend(named.iter().filter_map(Recipient::destination).map(Sink::site).filter(|site| site != sink));
        }
        sinks.into_iter().filter_map(|sink| self.leak_to(sink, None)).collect()
    }

    /// Finds the leaks by the addresses that `service` is given, and may fetch.
    fn leaks_through_service(&self, service: &Source, proposal: Proposal<'_>, network: &NetworkPolicy) -> Vec<Leak> {
        let mut addresses = links::in_arguments(proposal.arguments, proposal.policy.effect);
        // A host alone is a recipient, and is asked about as one.
        addresses.retain(links::has_more_than_a_host);
        let (checked, unchecked) = addresses.split_at(addresses.len().min(MAX_CHECKED_ADDRESSES));
        let mut leaks =
            Vec::from_iter(checked.iter().filter_map(|url| self.leak_by_address(url, Some(service), network)));
        let unchecked_sinks: HashSet<_> =
            unchecked.iter().filter_map(Destination::of).map(|destination| Sink::site(&destination)).collect();
        leaks.extend(unchecked_sinks.into_iter().filter_map(|sink| self.leak_to(sink, Some(service))));
        leaks
    }

    fn leak_by_address(&self, url: &Url, carrier: Option<&Source>, network: &NetworkPolicy) -> Option<Leak> {
        let leak = self.leak_to(Sink::site(&Destination::of(url)?), carrier)?;
        if self.carries_nothing(url, network) { None } else { Some(Leak { address: Some(url.clone()), ..leak }) }
    }

    /// Finds the private data that may not go to `sink`. Data may go back to where it came from: to the sink itself,
    /// or through the `carrier` that already has it.
    fn leak_to(&self, sink: Sink, carrier: Option<&Source>) -> Option<Leak> {
        let approved_count = self.approvals.read_count_for(&sink);
        let unapproved = self.history.private_reads.sources().iter().skip(approved_count);
        let sources = Vec::from_iter(unapproved.filter(|&source| !sink.is(source) && Some(source) != carrier).cloned());
        if sources.is_empty() && !self.history.private_reads.has_overflow_after(approved_count) {
            return None;
        }
        Some(Leak { sink, address: None, sources, read_count: self.history.private_reads.count() })
    }

    /// Whether the address can carry nothing of the agent's, because it is a bare listed host or was copied whole.
    fn carries_nothing(&self, url: &Url, network: &NetworkPolicy) -> bool {
        let is_listed = Destination::of(url).is_some_and(|destination| network.lists_exactly(&destination));
        (is_listed && !links::has_more_than_a_host(url)) || self.history.links.was_copied(url)
    }
}

/// These methods word the question for the operator, and record the answers.
impl Flow<'_> {
    /// Says why the call asks. The reason is empty if the guard has no objection.
    pub fn explain(&self, review: &Review) -> Explanation {
        let unapproved = Vec::from_iter(self.unapproved_recipients(review));
        explanation::explain(review, &unapproved, &self.history.origins)
    }

    /// Flags the values that came from outside text, in a call that the guard does not review because the operator is
    /// shown all that it sends.
    pub fn flag_outside_values(&self, arguments: &Arguments) -> Vec<FlaggedValue> {
        explanation::flag_origins(&recipients::in_arguments(arguments, ArgumentNames::Unknown), &self.history.origins)
    }

    /// Warns of the private data that a script could take along if the operator lets it run.
    pub fn script_caution(&self) -> Option<String> {
        if !self.has_private_data() {
            return None;
        }
        let sources = list_sources(self.history.private_reads.sources());
        Some(format!("The agent has read private data from {sources}, which the script could send to its sites."))
    }

    pub fn approve_recipients(&mut self, review: &Review) {
        self.approvals.approve_recipients(&review.new_recipients);
    }

    /// Allows the script and the sources that the operator was shown, and no source that was read since.
    pub fn approve_for_session(&mut self, review: &Review) {
        if let Some(script) = &review.script {
            self.approvals.approve_script(script);
        }
        for leak in &review.leaks {
            self.approvals.approve_leak(leak);
        }
    }

    /// Lists each sink that the operator has approved, with the sources whose data may go there.
    pub fn approved_sinks(&self) -> Vec<(Sink, String)> {
        let mut sinks = Vec::new();
        for sink in self.approvals.sinks() {
            let approved = self.history.private_reads.sources().iter().take(self.approvals.read_count_for(sink));
            let sources = Vec::from_iter(approved.filter(|source| !sink.is(source)).cloned());
            sinks.push((sink.clone(), list_sources(&sources)));
        }
        sinks.sort_by_cached_key(|(sink, _)| sink.to_string());
        sinks
    }

    pub fn withdraw_sink(&mut self, name: &str) {
        self.approvals.withdraw_sink(name);
    }

    /// Forgets the operator's answers. What was read stays known, since the model may still have it.
    pub fn forget_approvals(&mut self) {
        *self.approvals = FlowApprovals::default();
    }
}
