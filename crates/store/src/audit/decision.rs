//! Says on whose word a call ran, or why it did not. The log stores it as one word, which the chain covers.

use guichet_core::error::{Refusal, RefusalKind};
use serde::{Serialize, Serializer};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Nobody had to be asked.
    Allowed,
    AllowedOnce,
    AllowedForSession,
    /// The operator made this change.
    Operator,
    /// The call got the result of an identical one that was running.
    Joined,
    /// The call failed before anything was decided.
    Failed,
    /// The request had no valid token.
    Unauthorized,
    /// The request came from a host or an origin that is not allowed.
    Forbidden,
    Refused(RefusalKind),
    /// This release does not know the word. It is kept as it is, so that its row can still be shown and verified.
    Unknown(String),
}

impl Decision {
    const WITHOUT_DATA: [Self; 8] = [
        Self::Allowed,
        Self::AllowedOnce,
        Self::AllowedForSession,
        Self::Operator,
        Self::Joined,
        Self::Failed,
        Self::Unauthorized,
        Self::Forbidden,
    ];

    pub fn as_str(&self) -> &str {
        match self {
            Self::Allowed => "allowed",
            Self::AllowedOnce => "allowed_once",
            Self::AllowedForSession => "allowed_for_session",
            Self::Operator => "operator",
            Self::Joined => "joined",
            Self::Failed => "failed",
            Self::Unauthorized => "unauthorized",
            Self::Forbidden => "forbidden",
            Self::Refused(kind) => kind.into(),
            Self::Unknown(word) => word,
        }
    }

    pub(super) fn from_stored(word: String) -> Self {
        if let Ok(kind) = word.parse() {
            return Self::Refused(kind);
        }
        Self::WITHOUT_DATA.into_iter().find(|known| known.as_str() == word).unwrap_or(Self::Unknown(word))
    }
}

impl From<Refusal> for Decision {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal.into())
    }
}

impl Serialize for Decision {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_word_is_read_as_its_decision_and_written_back_unchanged() {
        let cases = [
            ("allowed_for_session", Decision::AllowedForSession),
            ("denied_by_rule", Refusal::DeniedByRule.into()),
            ("incapable", Decision::Refused(RefusalKind::Incapable)),
            ("Allowed", Decision::Unknown("Allowed".to_owned())),
        ];
        for (word, decision) in cases {
            assert_eq!(Decision::from_stored(word.to_owned()), decision);
            assert_eq!(decision.as_str(), word);
        }
    }
}
