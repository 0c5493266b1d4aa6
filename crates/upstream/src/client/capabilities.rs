//! Says which of an upstream's questions a client can answer.

use guichet_core::{ability::Ability, settings::ServerSettings, tool::call::Call};
use serde_json::{Map, Value, json};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Capabilities {
    forms: bool,
    urls: bool,
    sampling: bool,
    roots: bool,
}

impl Capabilities {
    pub(crate) const ALL: Self = Self { forms: true, urls: true, sampling: true, roots: true };

    /// Returns what a session that `call` opens is to declare. A script knows nothing of its conversation's client,
    /// which may use the session later.
    pub(crate) fn for_session_of(call: &Call) -> Self {
        match &call.relay {
            Some(relay) => Self::of_client(&relay.abilities),
            None if call.is_nested() => Self::ALL,
            None => Self::default(),
        }
    }

    /// A client that names no mode of elicitation takes forms.
    pub(super) fn of_client(declared: &Map<String, Value>) -> Self {
        let elicitation = declared.get(Ability::Elicitation.name());
        let urls = elicitation.is_some_and(|modes| modes.get("url").is_some());
        Self {
            forms: elicitation.is_some_and(|modes| !urls || modes.get("form").is_some()),
            urls,
            sampling: declared.contains_key(Ability::Sampling.name()),
            roots: declared.contains_key(Ability::Roots.name()),
        }
    }

    /// Leaves out what the operator does not let this server ask for.
    pub(super) fn allowed_by(self, settings: &ServerSettings) -> Self {
        Self {
            sampling: self.sampling && settings.may_ask_for(Ability::Sampling),
            roots: self.roots && settings.may_ask_for(Ability::Roots),
            ..self
        }
    }

    pub(super) fn union(self, other: Self) -> Self {
        Self {
            forms: self.forms || other.forms,
            urls: self.urls || other.urls,
            sampling: self.sampling || other.sampling,
            roots: self.roots || other.roots,
        }
    }

    pub(super) fn can_answer(self, question: &Value) -> bool {
        match required_ability(question) {
            Some(Ability::Elicitation) if question["params"]["mode"] == "url" => self.urls,
            Some(Ability::Elicitation) => self.forms,
            Some(Ability::Sampling) => self.sampling,
            Some(Ability::Roots) => self.roots,
            None => false,
        }
    }

    /// Spells the capabilities as a handshake declares them.
    pub(super) fn to_json(self) -> Value {
        let mut declared = json!({});
        for (mode, is_taken) in [("form", self.forms), ("url", self.urls)] {
            if is_taken {
                declared[Ability::Elicitation.name()][mode] = json!({});
            }
        }
        for (ability, is_taken) in [(Ability::Sampling, self.sampling), (Ability::Roots, self.roots)] {
            if is_taken {
                declared[ability.name()] = json!({});
            }
        }
        declared
    }
}

pub(super) fn required_ability(question: &Value) -> Option<Ability> {
    match question["method"].as_str()? {
        "elicitation/create" => Some(Ability::Elicitation),
        "sampling/createMessage" => Some(Ability::Sampling),
        "roots/list" => Some(Ability::Roots),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_modes_that_the_client_takes_are_declared() {
        let cases = [
            (json!({}), json!({})),
            (json!({"elicitation": {}}), json!({"elicitation": {"form": {}}})),
            (json!({"elicitation": {"url": {}}}), json!({"elicitation": {"url": {}}})),
            (json!({"elicitation": {"form": {}, "url": {}}}), json!({"elicitation": {"form": {}, "url": {}}})),
        ];
        for (client, declared) in cases {
            assert_eq!(Capabilities::of_client(client.as_object().unwrap()).to_json(), declared);
        }
    }
}
