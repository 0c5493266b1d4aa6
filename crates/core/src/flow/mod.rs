//! The flow guard: what a conversation has read, and which calls must therefore ask.
//!
//! It never looks for private data in a call, since a model can encode that. It knows which recipients and sites the
//! operator has approved, and which addresses were copied whole from outside text.

mod explanation;
mod links;
mod outbound;
mod reach;
mod recent;
mod recipients;
mod source;
#[cfg(test)]
mod tests;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use url::Url;

pub use self::{
    explanation::{Explanation, FlaggedValue, list_sites},
    links::may_encode_a_link,
    outbound::{Outbound, Payload, Sink},
    reach::{Reach, named_sites, script_sites},
    source::Source,
};
use self::{
    links::Links,
    recent::Recent,
    recipients::{Kind, Recipient, Syntax},
};
use crate::{
    domain::Destination,
    network::{NetworkPolicy, Purpose},
    tool::{Arguments, Asks, Effect, Traits},
};

const MAX_PRIVATE_SOURCES: usize = 1000;
const MAX_APPROVED_RECIPIENTS: usize = 10_000;
/// Only this much of a result is searched for recipients. That costs a note in a request, and never a question.
const MAX_SEARCHED_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Flow {
    has_read_outside_text: bool,
    /// In the order of their first reading.
    private_sources: Vec<Source>,
    /// Counts the private sources, and then each read of one that did not fit among them.
    private_reads: usize,
    /// For each sink, how many of the private reads may go there.
    approved_sinks: HashMap<Sink, usize>,
    approved_recipients: HashSet<String>,
    /// Where each recipient first appeared in outside text.
    origins: Recent<Arc<str>>,
    links: Links,
}

/// A call, as the guard sees it.
#[derive(Clone, Copy)]
pub struct Proposal<'a> {
    pub outbound: &'a Outbound,
    pub traits: &'a Traits,
    pub arguments: &'a Arguments,
}

/// What the guard holds against one call.
#[derive(Clone, Debug, Default)]
pub struct Review {
    /// The recipients that the call names and the operator has not approved.
    recipients: Vec<Recipient>,
    leaks: Vec<Leak>,
}

/// Private data could reach a sink that the operator has not approved for it.
#[derive(Clone, Debug)]
struct Leak {
    sink: Sink,
    /// The address that would carry it, if it is not text.
    address: Option<Url>,
    sources: Vec<Source>,
    private_reads: usize,
}

impl Flow {
    pub fn note_private(&mut self, source: Source) {
        if !self.private_sources.contains(&source) {
            self.private_reads += 1;
            if self.private_sources.len() < MAX_PRIVATE_SOURCES {
                self.private_sources.push(source);
            }
        }
    }

    /// Notes outside text that came from all of `sources`. `origin` names its place for the operator.
    pub fn note_text(&mut self, text: &str, sources: &[Source], origin: &str) {
        self.has_read_outside_text = true;
        self.links.note_text(text, sources);
        let searched = &text[..text.floor_char_boundary(MAX_SEARCHED_BYTES)];
        let origin = Arc::<str>::from(origin);
        for recipient in recipients::in_text(searched, Syntax::Prose) {
            self.origins.insert_if_new(&recipient.value, origin.clone());
        }
    }

    /// Notes a call that is about to run. What it hands to a site or a server may come back as a link.
    pub fn note_sent(&mut self, proposal: Proposal<'_>, review: &Review, network: &NetworkPolicy) {
        // Before any outside text, a recipient can only be the user's.
        if !self.has_read_outside_text {
            self.approve_recipients(review);
        }
        match proposal.outbound {
            Outbound::Nothing | Outbound::Script(_) => {}
            Outbound::Visit(url) if self.private_reads == 0 || self.is_free(url, network) => {}
            Outbound::Visit(url) => self.links.note_composed(url),
            Outbound::Input(sink, payload) => {
                self.note_supplied(proposal.arguments);
                if let (Sink::Site(site), Payload::Opaque) = (sink, payload) {
                    self.note_rewritten(site);
                }
            }
            Outbound::Service(service) | Outbound::ClosedService(service) => {
                self.note_private(service.clone());
                self.note_supplied(proposal.arguments);
                if proposal.traits.effect == Effect::Acts && links::any_may_encode_a_link(proposal.arguments) {
                    self.links.distrust(service.clone());
                }
            }
        }
    }

    /// Notes arguments that a result may repeat.
    pub fn note_supplied(&mut self, arguments: &Arguments) {
        if self.private_reads > 0 {
            self.links.note_supplied(arguments);
        }
    }

    /// Notes that the agent can decide what `site` shows, in ways that no comparison of texts would find.
    pub fn note_rewritten(&mut self, site: &Destination) {
        if self.private_reads > 0 {
            self.links.distrust(Source::site(site));
        }
    }

    pub fn review(&self, proposal: Proposal<'_>, network: &NetworkPolicy) -> Review {
        Review { recipients: self.new_recipients(proposal, network), leaks: self.leaks(proposal, network) }
    }

    /// Whether the call must ask. An answer that came since the review counts.
    pub fn objects_to(&self, review: &Review) -> bool {
        let is_unapproved = |leak: &Leak| self.approved_reads(&leak.sink) < leak.private_reads;
        self.unapproved_recipients(review).next().is_some() || review.leaks.iter().any(is_unapproved)
    }

    pub fn approve_recipients(&mut self, review: &Review) {
        let room = MAX_APPROVED_RECIPIENTS - self.approved_recipients.len();
        self.approved_recipients.extend(review.recipients.iter().take(room).map(|recipient| recipient.value.clone()));
    }

    /// Allows the sources that the operator was shown, and none that was read since.
    pub fn approve_sinks(&mut self, review: &Review) {
        for leak in &review.leaks {
            let approved = self.approved_sinks.entry(leak.sink.clone()).or_default();
            *approved = leak.private_reads.max(*approved);
        }
    }

    /// Each sink that the operator has approved, with the sources whose data may go there.
    pub fn approved_sinks(&self) -> Vec<(Sink, String)> {
        let described = |(sink, reads): (&Sink, &usize)| {
            let sources = self.private_sources.iter().take(*reads).filter(|source| !sink.is(source));
            (sink.clone(), source::list(&Vec::from_iter(sources.cloned())))
        };
        let mut all = Vec::from_iter(self.approved_sinks.iter().map(described));
        all.sort_by_cached_key(|(sink, _)| sink.to_string());
        all
    }

    pub fn withdraw_sink(&mut self, name: &str) {
        self.approved_sinks.retain(|sink, _| sink.to_string() != name);
    }

    /// Forgets the operator's answers. What was read stays known, since the model may still have it.
    pub fn forget_approvals(&mut self) {
        self.approved_sinks.clear();
        self.approved_recipients.clear();
    }

    pub fn allows_text(&self, site: &Destination) -> bool {
        self.leak(Sink::site(site), None).is_none()
    }

    /// Whether code that the agent put in a page may send a request to `url`.
    pub fn allows_request(&self, url: &Url, network: &NetworkPolicy) -> bool {
        self.leak_by_address(url, None, network).is_none()
    }

    /// Whether a page of `site`, or its redirect, may lead to `url`. It may unless the agent had a hand in the address.
    pub fn allows_link(&self, url: &Url, site: Option<&Destination>, network: &NetworkPolicy) -> bool {
        self.allows_request(url, network) || !self.links.may_be_supplied(url, site.map(Source::site).as_ref())
    }

    fn new_recipients(&self, proposal: Proposal<'_>, network: &NetworkPolicy) -> Vec<Recipient> {
        let Proposal { outbound, traits, arguments } = proposal;
        let is_for_a_service = matches!(outbound, Outbound::Service(_));
        if !is_for_a_service && (traits.asks == Asks::No || !outbound.leaves()) {
            return Vec::new();
        }
        let is_new = |recipient: &Recipient| match &recipient.kind {
            _ if self.approved_recipients.contains(&recipient.value) => false,
            Kind::Host(destination) => is_for_a_service || !network.lists(destination, Purpose::Document),
            // In a call that only reads, these are the ids of what it reads.
            Kind::Number | Kind::Name => traits.effect != Effect::Reads,
            Kind::Email | Kind::Account | Kind::Phone => true,
        };
        let mut recipients = recipients::in_arguments(arguments, !is_for_a_service || traits.runs_code);
        recipients.retain(is_new);
        recipients
    }

    fn unapproved_recipients<'a>(&self, review: &'a Review) -> impl Iterator<Item = &'a Recipient> {
        let is_unapproved = |recipient: &&Recipient| !self.approved_recipients.contains(&recipient.value);
        review.recipients.iter().filter(move |recipient| self.has_read_outside_text && is_unapproved(recipient))
    }

    fn leaks(&self, proposal: Proposal<'_>, network: &NetworkPolicy) -> Vec<Leak> {
        match proposal.outbound {
            _ if self.private_reads == 0 => Vec::new(),
            Outbound::Nothing | Outbound::ClosedService(_) | Outbound::Script(_) => Vec::new(),
            Outbound::Input(_, Payload::Nothing) => Vec::new(),
            Outbound::Input(sink, Payload::Text | Payload::Opaque) => Vec::from_iter(self.leak(sink.clone(), None)),
            Outbound::Visit(url) => Vec::from_iter(self.leak_by_address(url, None, network)),
            Outbound::Service(service) => {
                // The host alone is a recipient, and is asked about as one.
                let addresses = links::in_arguments(proposal.arguments).into_iter().filter(links::has_more_than_a_host);
                addresses.filter_map(|url| self.leak_by_address(&url, Some(service), network)).collect()
            }
        }
    }

    fn leak_by_address(&self, url: &Url, carrier: Option<&Source>, network: &NetworkPolicy) -> Option<Leak> {
        let leak = self.leak(Sink::site(&Destination::of(url)?), carrier)?;
        if self.is_free(url, network) { None } else { Some(Leak { address: Some(url.clone()), ..leak }) }
    }

    /// Data may go back to where it came from: to the sink itself, or through the `carrier` that already has it.
    fn leak(&self, sink: Sink, carrier: Option<&Source>) -> Option<Leak> {
        let approved = self.approved_reads(&sink);
        let unapproved = self.private_sources.iter().skip(approved);
        let sources = Vec::from_iter(unapproved.filter(|it| !sink.is(it) && Some(*it) != carrier).cloned());
        let has_unlisted_sources = self.private_reads > approved.max(self.private_sources.len());
        if sources.is_empty() && !has_unlisted_sources {
            return None;
        }
        Some(Leak { sink, address: None, sources, private_reads: self.private_reads })
    }

    fn approved_reads(&self, sink: &Sink) -> usize {
        self.approved_sinks.get(sink).copied().unwrap_or(0)
    }

    /// Whether the address can carry nothing of the agent's.
    fn is_free(&self, url: &Url, network: &NetworkPolicy) -> bool {
        let is_listed = Destination::of(url).is_some_and(|destination| network.lists_exactly(&destination));
        is_listed && !links::has_more_than_a_host(url) || self.links.was_copied(url)
    }
}
