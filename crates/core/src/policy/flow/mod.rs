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
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use url::Url;

pub use self::{
    explanation::{Explanation, FlaggedValue, list_sites},
    links::{Step, may_encode_a_link},
    outbound::{Outbound, Payload, Sink},
    reach::{Reach, named_sites, script_sites},
    source::Source,
};
use self::{
    links::Links,
    recent::Recent,
    recipients::{Kind, Recipient, Syntax, Usage},
};
use crate::{
    network::domain::{Destination, DomainPattern},
    policy::network::{NetworkPolicy, Purpose},
    spec::{Arguments, Asks, Effect, ToolPolicy},
};

const MAX_PRIVATE_SOURCES: usize = 1000;
const MAX_APPROVED_RECIPIENTS: usize = 10_000;
/// Further addresses in one call count as composed.
const MAX_CHECKED_ADDRESSES: usize = 100;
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
    approved_recipients: HashMap<String, Usage>,
    /// The scripts that the operator was shown and allowed for the session, and the sites of them all.
    approved_scripts: HashSet<u64>,
    approved_script_sites: Vec<DomainPattern>,
    hasher: RandomState,
    /// Where each recipient first appeared in outside text.
    origins: Recent<Arc<str>>,
    links: Links,
}

/// A call, as the guard sees it.
#[derive(Clone, Copy)]
pub struct Proposal<'a> {
    pub outbound: &'a Outbound,
    pub policy: &'a ToolPolicy,
    pub arguments: &'a Arguments,
}

/// What the guard holds against one call.
#[derive(Clone, Debug, Default)]
pub struct Review {
    /// The recipients that the call names and the operator has not approved.
    recipients: Vec<Recipient>,
    /// Those that need no approval. The operator is still told if one came from outside text.
    other_recipients: Vec<Recipient>,
    leaks: Vec<Leak>,
    /// For a script, a hash of the call and the sites that it is meant for.
    script: Option<(u64, Vec<DomainPattern>)>,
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
            // One that is approved by now came from the user, and a site's own name from the call that opened it.
            if !self.approved_recipients.contains_key(&recipient.value) && recipient.value != *origin {
                self.origins.insert_if_new(&recipient.value, origin.clone());
            }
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
                if proposal.policy.effect == Effect::Acts && links::any_may_encode_a_link(proposal.arguments) {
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
        let named = named_recipients(proposal).into_iter();
        let (recipients, other_recipients) = named.partition(|it| self.needs_approval(it, proposal, network));
        let script = match proposal.outbound {
            Outbound::Script(sites) => Some((self.hasher.hash_one((proposal.arguments, sites)), sites.clone())),
            _ => None,
        };
        Review { recipients, other_recipients, leaks: self.leaks(proposal, network), script }
    }

    /// For a script that an answer for the session lets through.
    pub fn reach_of_script(&self, review: &Review) -> Reach {
        match &review.script {
            Some((hash, sites)) if self.approved_scripts.contains(hash) => Reach::Sites(sites.clone()),
            Some(_) | None => Reach::Confined(self.approved_script_sites.clone()),
        }
    }

    /// Whether the call must ask. An answer that came since the review counts.
    pub fn objects_to(&self, review: &Review) -> bool {
        let is_unapproved = |leak: &Leak| self.approved_reads(&leak.sink) < leak.private_reads;
        self.unapproved_recipients(review).next().is_some() || review.leaks.iter().any(is_unapproved)
    }

    pub fn approve_recipients(&mut self, review: &Review) {
        let room = MAX_APPROVED_RECIPIENTS - self.approved_recipients.len();
        for Recipient { value, usage, .. } in review.recipients.iter().take(room) {
            let approved = self.approved_recipients.entry(value.clone()).or_insert(*usage);
            *approved = (*approved).max(*usage);
        }
    }

    /// Allows the script and the sources that the operator was shown, and no source that was read since.
    pub fn approve_for_session(&mut self, review: &Review) {
        if let Some((hash, sites)) = &review.script {
            self.approved_scripts.insert(*hash);
            self.approved_script_sites = reach::unique(self.approved_script_sites.iter().chain(sites).cloned());
        }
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
        self.approved_scripts.clear();
        self.approved_script_sites.clear();
    }

    pub fn allows_text(&self, site: &Destination) -> bool {
        self.leak(Sink::site(site), None).is_none()
    }

    /// Whether `site` may lead to `url` in that way. It may unless the agent had a hand in the address.
    pub fn allows_link(&self, url: &Url, site: Option<&Destination>, step: Step, network: &NetworkPolicy) -> bool {
        self.leak_by_address(url, None, network).is_none()
            || !self.links.may_be_supplied(url, site.map(Source::site).as_ref(), step)
    }

    /// Whether a page may load `url` as an image or the like. It may unless the agent had supplied its host.
    pub fn allows_asset(&self, url: &Url) -> bool {
        !self.links.was_host_supplied(url) || Destination::of(url).is_none_or(|site| self.allows_text(&site))
    }

    pub fn has_private_data(&self) -> bool {
        self.private_reads > 0
    }

    /// Whether [`Self::allows_asset`] can refuse anything.
    pub fn has_supplied_an_address(&self) -> bool {
        self.links.has_supplied_an_address()
    }

    fn needs_approval(&self, recipient: &Recipient, proposal: Proposal<'_>, network: &NetworkPolicy) -> bool {
        let is_for_a_service = matches!(proposal.outbound, Outbound::Service(_));
        match &recipient.kind {
            _ if self.is_approved(recipient) => false,
            // Moving about in the browser names no recipient but the site.
            _ if !is_for_a_service && proposal.policy.asks == Asks::No => false,
            Kind::Host(destination) => is_for_a_service || !network.lists(destination, Purpose::Document),
            // In a call that only reads, these are the ids of what it reads.
            Kind::Number | Kind::Name => proposal.policy.effect != Effect::Reads,
            Kind::Email | Kind::Account | Kind::Phone => true,
        }
    }

    fn is_approved(&self, recipient: &Recipient) -> bool {
        self.approved_recipients.get(&recipient.value).is_some_and(|usage| *usage >= recipient.usage)
    }

    fn unapproved_recipients<'a>(&self, review: &'a Review) -> impl Iterator<Item = &'a Recipient> {
        let is_unapproved = |recipient: &&Recipient| !self.is_approved(recipient);
        review.recipients.iter().filter(move |recipient| self.has_read_outside_text && is_unapproved(recipient))
    }

    fn leaks(&self, proposal: Proposal<'_>, network: &NetworkPolicy) -> Vec<Leak> {
        match proposal.outbound {
            _ if self.private_reads == 0 => Vec::new(),
            Outbound::Nothing | Outbound::ClosedService(_) | Outbound::Script(_) => Vec::new(),
            Outbound::Input(_, Payload::Nothing) => Vec::new(),
            Outbound::Input(sink, Payload::Text | Payload::Opaque) => {
                // Code in a page can send to each site that it names.
                let named = if proposal.policy.runs_code { named_recipients(proposal) } else { Vec::new() };
                let hosts = named.iter().filter_map(Recipient::destination).map(Sink::site).filter(|host| host != sink);
                [sink.clone()].into_iter().chain(hosts).filter_map(|sink| self.leak(sink, None)).collect()
            }
            Outbound::Visit(url) => Vec::from_iter(self.leak_by_address(url, None, network)),
            Outbound::Service(service) => {
                let mut addresses = links::in_arguments(proposal.arguments, proposal.policy.effect);
                // The host alone is a recipient, and is asked about as one.
                addresses.retain(links::has_more_than_a_host);
                let others = addresses.split_off(addresses.len().min(MAX_CHECKED_ADDRESSES));
                let checked = addresses.iter().filter_map(|url| self.leak_by_address(url, Some(service), network));
                let sinks: HashSet<_> = others.iter().filter_map(Destination::of).map(|it| Sink::site(&it)).collect();
                checked.chain(sinks.into_iter().filter_map(|sink| self.leak(sink, Some(service)))).collect()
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

fn named_recipients(Proposal { outbound, policy, arguments }: Proposal<'_>) -> Vec<Recipient> {
    let mut named = match outbound {
        Outbound::Nothing | Outbound::ClosedService(_) => Vec::new(),
        Outbound::Service(_) => recipients::in_arguments(arguments, policy.runs_code),
        Outbound::Visit(_) | Outbound::Input(..) | Outbound::Script(_) => recipients::in_arguments(arguments, true),
    };
    // A tool that only reads may go to an address wherever that stands, as in a prompt.
    if policy.effect == Effect::Reads {
        named.iter_mut().for_each(|recipient| recipient.usage = Usage::Addressed);
    }
    named
}
