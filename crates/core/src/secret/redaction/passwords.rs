//! The passwords that one conversation has met.

use std::collections::VecDeque;

use super::Redactions;

const MAX_SHORT_PASSWORDS: usize = 32;

/// A page chooses what its password fields hold. Such a value is masked only in what the browser says, or any page
/// could have any word masked anywhere.
pub struct Passwords {
    operators: Redactions,
    typed: Redactions,
    all: Redactions,
    /// Those that were typed and are too short to be looked for in a text, such as a card's three digits.
    short: VecDeque<String>,
}

impl Default for Passwords {
    fn default() -> Self {
        Self {
            operators: Redactions::default(),
            typed: Redactions::with_url_passwords(),
            all: Redactions::with_url_passwords(),
            short: VecDeque::new(),
        }
    }
}

impl Passwords {
    /// Adds a value that the operator typed. Neither a page nor an agent chose it, so it may be masked anywhere.
    pub fn add_operators(&mut self, value: &str) {
        self.operators.add(value);
        self.add(value);
    }

    /// Adds a value that the agent typed.
    pub fn add(&mut self, value: &str) {
        self.typed.add(value);
        self.all.add(value);
        if !value.is_empty() && !Redactions::can_mask(value) {
            self.short.truncate(MAX_SHORT_PASSWORDS - 1);
            self.short.push_front(value.to_owned());
        }
    }

    pub fn is_short_password(&self, value: &str) -> bool {
        self.short.iter().any(|short| short == value)
    }

    /// Adds a value that was found on a page.
    pub fn add_seen(&mut self, value: &str) {
        self.all.add_seen(value);
    }

    pub fn operators(&self) -> &Redactions {
        &self.operators
    }

    pub fn typed(&self) -> &Redactions {
        &self.typed
    }

    pub fn typed_and_seen(&self) -> &Redactions {
        &self.all
    }
}
