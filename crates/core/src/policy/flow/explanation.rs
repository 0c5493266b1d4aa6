//! Puts a review into words for the operator.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    recent::RecentMap,
    recipients::Recipient,
    review::{Leak, Review},
    source::list_sources,
};
use crate::network::domain::DomainPattern;

/// The operator can still find any further value in the request's arguments.
const MAX_FLAGGED_VALUES: usize = 20;

/// Maps a recipient's value to where it first appeared.
pub(super) type Origins = RecentMap<Origin>;

pub(super) enum Origin {
    Agent,
    /// Names the text's place for the operator.
    OutsideText(Arc<str>),
}

/// Says why the operator is asked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Explanation {
    /// The reason is one line, and holds none of the call's values.
    pub reason: String,
    pub flagged: Vec<FlaggedValue>,
    /// If the call starts a script, its approval covers these sites.
    pub sites: Option<Vec<DomainPattern>>,
    /// Says what an answer for the session allows besides the tool, as in "data from the server mail to go to
    /// shop.example".
    pub session_flow: Option<String>,
}

/// A value in the arguments that deserves a look.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FlaggedValue {
    pub value: String,
    /// Says why, as in "This account number came from `bill.txt`."
    pub note: String,
}

/// Explains `review`, of whose recipients `unapproved` still need an approval.
pub(super) fn explain(review: &Review, unapproved: &[&Recipient], origins: &Origins) -> Explanation {
    let mut reasons = Vec::from_iter(review.leaks.first().map(leak_reason));
    reasons.extend(recipients_reason(unapproved));

    let mut flagged = flag_origins(review.new_recipients.iter().chain(&review.other_recipients), origins);
    let room = MAX_FLAGGED_VALUES - flagged.len();
    let without_origin = unapproved.iter().filter(|recipient| outside_origin(recipient, origins).is_none());
    flagged.extend(without_origin.take(room).map(|recipient| flag(recipient, "is new in this conversation")));

    Explanation { reason: reasons.join(" "), flagged, sites: None, session_flow: describe_flows(&review.leaks) }
}

/// Flags each recipient that came from outside text, with the place that it came from.
pub(super) fn flag_origins<'a>(
    recipients: impl IntoIterator<Item = &'a Recipient>,
    origins: &Origins,
) -> Vec<FlaggedValue> {
    let flag_origin = |recipient: &Recipient| {
        let origin = outside_origin(recipient, origins)?;
        Some(flag(recipient, &format!("came from {origin}")))
    };
    recipients.into_iter().filter_map(flag_origin).take(MAX_FLAGGED_VALUES).collect()
}

fn outside_origin<'a>(recipient: &Recipient, origins: &'a Origins) -> Option<&'a str> {
    match origins.get(&recipient.value)? {
        Origin::Agent => None,
        Origin::OutsideText(place) => Some(place),
    }
}

fn flag(recipient: &Recipient, remark: &str) -> FlaggedValue {
    FlaggedValue { value: recipient.value.clone(), note: format!("This {} {remark}.", recipient.kind.noun()) }
}

fn leak_reason(leak: &Leak) -> String {
    let sources = list_sources(&leak.sources);
    let action = if leak.address.is_some() { "composed an address for" } else { "would send text to" };
    format!("The agent has read private data from {sources}, and {action} {}.", leak.sink)
}

fn recipients_reason(recipients: &[&Recipient]) -> Option<String> {
    let named = match recipients {
        [] => return None,
        [only] if only.kind.noun().starts_with(['a', 'e']) => format!("an {}", only.kind.noun()),
        [only] => format!("a {}", only.kind.noun()),
        several => format!("{} recipients", several.len()),
    };
    Some(format!("It names {named} that you have not approved in this conversation."))
}

fn describe_flows(leaks: &[Leak]) -> Option<String> {
    if leaks.is_empty() {
        return None;
    }
    let describe = |leak: &Leak| format!("data from {} to go to {}", list_sources(&leak.sources), leak.sink);
    let mut flows = Vec::from_iter(leaks.iter().map(describe));
    flows.sort_unstable();
    flows.dedup();
    Some(flows.join(", and "))
}

pub fn list_sites(sites: &[DomainPattern]) -> String {
    if sites.is_empty() {
        "no site".to_owned()
    } else {
        Vec::from_iter(sites.iter().map(ToString::to_string)).join(", ")
    }
}
