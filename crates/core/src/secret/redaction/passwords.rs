//! Remembers the passwords that one conversation has met, so that they can be masked.

use std::collections::VecDeque;

use super::Redactions;

const MAX_SHORT_PASSWORDS: usize = 32;

/// Keeps passwords apart by who chose them. A page chooses what its password fields hold, so such a value is masked
/// only in what the browser says. Otherwise any page could have any word masked anywhere.
pub struct Passwords {
    operator_typed: Redactions,
    typed: Redactions,
    typed_and_seen: Redactions,
    /// The typed passwords that are too short to be looked for in a text, such as a card's three digits.
    short: VecDeque<String>,
}

impl Default for Passwords {
    fn default() -> Self {
        Self {
            operator_typed: Redactions::default(),
            typed: Redactions::with_url_passwords(),
            typed_and_seen: Redactions::with_url_passwords(),
            short: VecDeque::new(),
        }
    }
}

impl Passwords {
    /// Adds a value that the operator typed. Neither a page nor an agent chose it, so it may be masked anywhere.
    pub fn add_operator_typed(&mut self, value: &str) {
        self.operator_typed.add(value);
        self.add(value);
    }

    /// Adds a value that the agent typed.
    pub fn add(&mut self, value: &str) {
        self.typed.add(value);
        self.typed_and_seen.add(value);
        if !value.is_empty() && !Redactions::can_mask(value) {
            self.short.truncate(MAX_SHORT_PASSWORDS - 1);
            self.short.push_front(value.to_owned());
        }
    }

    /// Adds a value that was found on a page.
    pub fn add_seen(&mut self, value: &str) {
        self.typed_and_seen.add_seen(value);
    }

    pub fn is_short_password(&self, value: &str) -> bool {
        self.short.iter().any(|short| short == value)
    }

    /// Masks only what the operator typed.
    pub fn operator_typed(&self) -> &Redactions {
        &self.operator_typed
    }

    /// Masks what the operator or the agent typed, and the password of any URL.
    pub fn typed(&self) -> &Redactions {
        &self.typed
    }

    /// Masks all that [`Self::typed`] does, and the values that were found on pages.
    pub fn typed_and_seen(&self) -> &Redactions {
        &self.typed_and_seen
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_less_trusted_its_author_the_fewer_places_mask_a_password() {
        let mut passwords = Passwords::default();
        passwords.add_operator_typed("operator");
        passwords.add("agent");
        passwords.add_seen("page");
        let text = "operator agent page";
        assert_eq!(passwords.operator_typed().apply(text), "[masked] agent page");
        assert_eq!(passwords.typed().apply(text), "[masked] [masked] page");
        assert_eq!(passwords.typed_and_seen().apply(text), "[masked] [masked] [masked]");
    }

    #[test]
    fn a_short_password_is_remembered_but_not_looked_for() {
        let mut passwords = Passwords::default();
        passwords.add("123");
        assert!(passwords.is_short_password("123"));
        assert_eq!(passwords.typed().apply("123"), "123");
    }
}
