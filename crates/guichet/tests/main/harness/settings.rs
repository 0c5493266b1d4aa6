//! Pieces of `guichet.toml` that many tests use.

/// No call asks for approval.
pub(crate) const ALLOW_ALL: &str = "[[rules]]\ndecision = 'allow'\n";

/// No call asks for approval, and results are typed and have no fence, as a program would want them.
pub(crate) const ALLOW_ALL_TYPED: &str = "[agents.local]\nfence = false\n[[rules]]\ndecision = 'allow'\n";

/// A call that needs approval says at once that it is pending.
pub(crate) const NO_WAIT: &str = "[approvals]\nwait_seconds = 0\n";
