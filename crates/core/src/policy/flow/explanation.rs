//! Puts a review into words for the operator.

use serde::{Deserialize, Serialize};

use super::{
    Flow, Leak, Review,
    recipients::{self, Recipient},
    source,
};
use crate::{network::domain::DomainPattern, spec::Arguments};

/// The request's arguments show the others.
const MAX_FLAGGED_VALUES: usize = 20;

/// Why the operator is asked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Explanation {
    /// One line, which holds no value of the call's.
    pub reason: String,
    pub flagged: Vec<FlaggedValue>,
    /// For a script, the sites that its approval covers.
    pub sites: Option<Vec<DomainPattern>>,
    /// What an answer for the session allows besides the tool, as in "data from the server mail to go to shop.example".
    pub session_flow: Option<String>,
}

/// A value in the arguments that deserves a look.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FlaggedValue {
    pub value: String,
    /// Such as "This account number came from `bill.txt`."
    pub note: String,
}

impl Flow {
    /// The reason is empty if the guard has no objection.
    pub fn explain(&self, review: &Review) -> Explanation {
        let leaks = review.leaks.first().map(Leak::reason);
        let recipients = recipients_reason(&Vec::from_iter(self.unapproved_recipients(review)));
        let from_outside = self.flag_origins(review.recipients.iter().chain(&review.other_recipients));
        let without_origin = self.unapproved_recipients(review).filter(|it| self.origins.get(&it.value).is_none());
        let flagged = from_outside.into_iter().chain(without_origin.map(|it| flag(it, "is new in this conversation")));
        let mut flows = Vec::from_iter(review.leaks.iter().map(Leak::flow));
        flows.sort_unstable();
        flows.dedup();
        Explanation {
            reason: Vec::from_iter(leaks.into_iter().chain(recipients)).join(" "),
            flagged: flagged.take(MAX_FLAGGED_VALUES).collect(),
            sites: None,
            session_flow: if flows.is_empty() { None } else { Some(flows.join(", and ")) },
        }
    }

    /// For a call that the guard does not review, since the operator is shown all that it sends.
    pub fn flag_outside_values(&self, arguments: &Arguments) -> Vec<FlaggedValue> {
        self.flag_origins(recipients::in_arguments(arguments, false).iter())
    }

    fn flag_origins<'a>(&self, named: impl Iterator<Item = &'a Recipient>) -> Vec<FlaggedValue> {
        let flagged = named.filter_map(|it| Some(flag(it, &format!("came from {}", self.origins.get(&it.value)?))));
        flagged.take(MAX_FLAGGED_VALUES).collect()
    }

    /// What a yes to a script allows beside running it, if there is private data that it could take along.
    pub fn script_caution(&self) -> Option<String> {
        if !self.has_private_data() {
            return None;
        }
        let sources = source::list(&Vec::from_iter(self.private_sources.iter().cloned()));
        Some(format!("The agent has read private data from {sources}, which the script could send to its sites."))
    }
}

fn flag(recipient: &Recipient, note: &str) -> FlaggedValue {
    FlaggedValue { value: recipient.value.clone(), note: format!("This {} {note}.", recipient.kind.noun()) }
}

impl Leak {
    fn reason(&self) -> String {
        let sources = source::list(&self.sources);
        let action = if self.address.is_some() { "composed an address for" } else { "would send text to" };
        format!("The agent has read private data from {sources}, and {action} {}.", self.sink)
    }

    fn flow(&self) -> String {
        format!("data from {} to go to {}", source::list(&self.sources), self.sink)
    }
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

pub fn list_sites(sites: &[DomainPattern]) -> String {
    if sites.is_empty() {
        "no site".to_owned()
    } else {
        Vec::from_iter(sites.iter().map(ToString::to_string)).join(", ")
    }
}
