//! Keeps credentials out of an audit row, without letting a page or an agent keep anything else out.
//!
//! Only the operator's secrets and passwords are masked everywhere. An agent chooses what it types as a password or
//! sets as a secret, so those are masked in free text and never in an argument that says what the call acts on. A page
//! chooses what its password fields hold, so that is masked only in the browser's own words.
//!
//! Arguments are masked in two steps. What the first masks is never kept. The second masks what an agent could make
//! look like a credential, so the row also keeps the result of the first step, encrypted.

use guichet_core::{
    secret::redaction::{MASK, is_credential, mask_credentials_in_code, mask_url_passwords},
    spec::{Arguments, ToolSpec},
    tool::call::{Call, Origin},
};
use serde_json::{Map, Value, json};
use url::Url;

use crate::output::passwords_for;

/// This list and the next name an argument, or a field at any depth of one.
const CODE_FIELDS: [&str; 4] = ["script", "code", "command", "expression"];
const FREE_TEXT_FIELDS: [&str; 11] =
    ["args", "body", "content", "data", "error", "headers", "new_text", "old_text", "parameters", "text", "value"];
/// These fields of a sensitive argument say where its values go.
const TARGET_FIELDS: [&str; 3] = ["ref", "selector", "checked"];
const MAX_VERBATIM_ADDRESS_BYTES: usize = 100;

pub(super) struct AuditMasker<'a> {
    call: &'a Call,
    spec: Option<&'a ToolSpec>,
}

impl<'a> AuditMasker<'a> {
    pub(super) fn new(call: &'a Call, spec: Option<&'a ToolSpec>) -> Self {
        Self { call, spec }
    }

    /// Takes the first step, which masks the operator's secrets and passwords, and what the call types or sets as one.
    pub(super) fn sealable_arguments(&self, arguments: &Arguments) -> Value {
        let mut masked = self.mask_operators_values(Value::Object(arguments.clone()));
        for (name, value) in masked.as_object_mut().into_iter().flatten() {
            match self.spec {
                _ if self.call.is_harmless() => {}
                // A password under a mistyped name, or for a mistyped tool, is still a password.
                None => *value = MASK.into(),
                Some(spec) if spec.policy.sensitive.contains(&name.as_str()) => self.mask_sensitive(value),
                Some(spec) if spec.policy.sensitive.is_empty() || is_declared(spec, name) => {}
                Some(_) => *value = MASK.into(),
            }
        }
        masked
    }

    pub(super) fn sealable_scripts(&self) -> Value {
        self.mask_operators_values(json!(*self.call.scripts))
    }

    /// Takes the second step, which masks whatever looks like a credential.
    pub(super) fn mask_arguments(&self, mut sealable: Value) -> Value {
        for (name, value) in sealable.as_object_mut().into_iter().flatten() {
            self.mask_field(name, value, false);
        }
        sealable
    }

    pub(super) fn mask_scripts(&self, mut sealable: Value) -> Value {
        for source in sealable.as_object_mut().into_iter().flat_map(Map::values_mut) {
            self.mask_field("script", source, false);
        }
        sealable
    }

    /// Whatever looks like a credential in the operator's own call is the operator's.
    pub(super) fn may_seal(&self) -> bool {
        self.call.caller_context.origin == Origin::Mcp
    }

    /// Masks the facts that the operator was shown. `arguments` are those of the same row.
    pub(super) fn mask_approval(&self, facts: &Map<String, Value>, arguments: &str) -> Value {
        let mask_fact = |(name, fact): (&String, &Value)| match fact {
            Value::String(text) if name != "site" => (name.clone(), self.mask_text(text, arguments).into()),
            other => (name.clone(), other.clone()),
        };
        facts.iter().map(mask_fact).collect::<Map<_, _>>().into()
    }

    /// Masks a result or an error. What the row's `arguments` show anyway is left.
    pub(super) fn mask_text(&self, text: &str, arguments: &str) -> String {
        let text = self.call.secrets.redactions.apply_except(text, arguments);
        let passwords = self.call.conversation.passwords.lock();
        passwords_for(self.spec, &passwords).apply_except(&text, arguments).into_owned()
    }

    fn mask_operators_values(&self, mut value: Value) -> Value {
        self.call.secrets.operator_redactions.apply_within(&mut value);
        self.call.conversation.passwords.lock().operator_typed().apply_within(&mut value);
        value
    }

    fn mask_sensitive(&self, value: &mut Value) {
        match value {
            Value::Array(items) => {
                for item in items {
                    self.mask_sensitive(item);
                }
            }
            Value::Object(fields) => {
                for (name, field) in fields {
                    if !TARGET_FIELDS.contains(&name.as_str()) {
                        self.mask_sensitive(field);
                    }
                }
            }
            Value::String(text) if self.call.is_harmless_value(text) => {}
            _ => *value = MASK.into(),
        }
    }

    fn mask_field(&self, name: &str, value: &mut Value, is_in_free_text: bool) {
        let is_code = CODE_FIELDS.contains(&name);
        let is_free_text = is_code || FREE_TEXT_FIELDS.contains(&name);
        // The outermost free text is masked at every depth at once.
        if is_free_text && !is_in_free_text {
            match value {
                Value::String(code) if is_code => self.mask_chosen_values_in_code(code),
                _ => self.mask_chosen_values(value),
            }
        }
        let is_in_free_text = is_in_free_text || is_free_text;
        match value {
            Value::String(_) | Value::Number(_) if is_password_field(name) => *value = MASK.into(),
            Value::String(text) if is_code => *text = mask_credentials_in_code(text).into_owned(),
            Value::String(text) if !is_in_free_text => self.mask_address(text),
            Value::Array(items) => {
                for item in items {
                    self.mask_field(name, item, is_in_free_text);
                }
            }
            Value::Object(fields) => {
                for (key, field) in fields {
                    if name == "headers" && is_credential(key) {
                        *field = MASK.into();
                    }
                    self.mask_field(key, field, is_in_free_text);
                }
            }
            _ => {}
        }
    }

    /// Masks what the agent typed as a password or set as a secret, and the passwords of addresses.
    fn mask_chosen_values(&self, value: &mut Value) {
        self.call.secrets.redactions.apply_within(value);
        self.call.conversation.passwords.lock().typed().apply_within(value);
    }

    fn mask_chosen_values_in_code(&self, code: &mut String) {
        self.call.secrets.redactions.apply_to_code(code);
        self.call.conversation.passwords.lock().typed().apply_to_code(code);
    }

    /// An address keeps its host and its path. Its query and its fragment are free text.
    fn mask_address(&self, text: &mut String) {
        if !text.contains([':', '?', '%']) {
            return;
        }
        drop_padding(text);
        let masked = mask_url_passwords(text);
        let query_start = masked.find(['?', '#']).filter(|start| masked[..*start].contains("://"));
        let (before_query, query) = masked.split_at(query_start.unwrap_or(masked.len()));
        *text = format!("{before_query}{}", self.call.redact(query));
    }
}

/// Respells a long address as it is dialled, so that no padding pushes its host into the part that a row leaves out.
fn drop_padding(text: &mut String) {
    if text.len() > MAX_VERBATIM_ADDRESS_BYTES
        && let Ok(mut url) = Url::parse(text)
        && ["http", "https"].contains(&url.scheme())
    {
        if url.username().len() > MAX_VERBATIM_ADDRESS_BYTES {
            url.set_username("...").expect("a web address has a host");
        }
        *text = url.into();
    }
}

fn is_declared(spec: &ToolSpec, name: &str) -> bool {
    spec.argument_names().any(|declared| declared == name)
}

fn is_password_field(name: &str) -> bool {
    let ends_with = |word: &str| {
        let start = name.len().saturating_sub(word.len());
        name.as_bytes()[start..].eq_ignore_ascii_case(word.as_bytes())
    };
    ["password", "passwd", "passphrase"].into_iter().any(ends_with)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_field_is_known_by_the_end_of_its_name() {
        let names = ["password", "newPassword", "DB_PASSWD", "password_hint", "é"];
        assert_eq!(names.map(is_password_field), [true, true, true, false, false]);
    }

    #[test]
    fn a_long_user_name_cannot_push_the_host_out_of_an_address() {
        let mut address = format!("https://{}@shop.example/cart", "a".repeat(200));
        drop_padding(&mut address);
        assert_eq!(address, "https://...@shop.example/cart");
    }
}
