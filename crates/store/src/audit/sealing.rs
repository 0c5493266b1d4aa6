//! Encrypts what a row masks, so that it is under the chain and yet only the master key reads it.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::AuditLog;

/// No secret of the vault has this label, so neither opens as the other.
const LABEL: &[u8] = b"audit row";
const SEPARATOR: &str = ".";

impl AuditLog {
    pub fn seal(&self, text: &str) -> String {
        self.envelope.seal(text, LABEL).map(|part| BASE64_STANDARD.encode(part)).join(SEPARATOR)
    }

    /// Returns `None` if `sealed` was changed, or was made under another master key.
    pub fn unseal(&self, sealed: &str) -> Option<String> {
        let (key, text) = sealed.split_once(SEPARATOR)?;
        let key = BASE64_STANDARD.decode(key).ok()?;
        let text = BASE64_STANDARD.decode(text).ok()?;
        self.envelope.open(&key, &text, LABEL)
    }
}
