//! Turns key names and text into the events that a US keyboard would send.

use guichet_core::error::{ToolError, ToolResult};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

const ALT: u8 = 1;
const CONTROL: u8 = 2;
const META: u8 = 4;
const SHIFT: u8 = 8;

/// The name, its other spellings, and the Windows key code.
const NAMED: [(&str, &[&str], u32); 14] = [
    ("Enter", &["Return"], 13),
    ("Tab", &[], 9),
    ("Escape", &["Esc"], 27),
    ("Backspace", &[], 8),
    ("Delete", &["Del"], 46),
    ("Insert", &[], 45),
    ("ArrowLeft", &["Left"], 37),
    ("ArrowUp", &["Up"], 38),
    ("ArrowRight", &["Right"], 39),
    ("ArrowDown", &["Down"], 40),
    ("PageUp", &[], 33),
    ("PageDown", &[], 34),
    ("End", &[], 35),
    ("Home", &[], 36),
];

const MODIFIERS: [(&str, &[&str], u32, u8); 4] = [
    ("Alt", &["Option"], 18, ALT),
    ("Control", &["Ctrl", "ControlOrMeta"], 17, CONTROL),
    ("Meta", &["Cmd", "Command"], 91, META),
    ("Shift", &[], 16, SHIFT),
];

/// The character alone and with Shift, the physical key, and the Windows key code.
const PUNCTUATION: [(char, char, &str, u32); 12] = [
    (' ', ' ', "Space", 32),
    (';', ':', "Semicolon", 186),
    ('=', '+', "Equal", 187),
    (',', '<', "Comma", 188),
    ('-', '_', "Minus", 189),
    ('.', '>', "Period", 190),
    ('/', '?', "Slash", 191),
    ('`', '~', "Backquote", 192),
    ('[', '{', "BracketLeft", 219),
    ('\\', '|', "Backslash", 220),
    (']', '}', "BracketRight", 221),
    ('\'', '"', "Quote", 222),
];

#[derive(Clone, Debug, PartialEq)]
struct Key {
    name: String,
    code: String,
    number: u32,
    text: Option<char>,
    /// The modifiers that it is, or that its character needs.
    modifiers: u8,
}

/// One key, with the modifiers that are held for it.
#[derive(Debug, PartialEq)]
pub(crate) struct Chord {
    held: Vec<Key>,
    key: Key,
}

/// A key that is held during a click.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
pub(crate) enum Modifier {
    Alt,
    Control,
    Meta,
    Shift,
}

/// The modifiers of a click, each once.
pub(crate) struct HeldKeys(Vec<Key>);

impl HeldKeys {
    pub(crate) fn new(modifiers: &[Modifier]) -> Self {
        let all = [Modifier::Alt, Modifier::Control, Modifier::Meta, Modifier::Shift].into_iter().zip(MODIFIERS);
        let held = all.filter(|(modifier, _)| modifiers.contains(modifier));
        Self(held.filter_map(|(_, (name, ..))| Key::named(name)).collect())
    }

    /// As Chromium's events carry them.
    pub(crate) fn bits(&self) -> u8 {
        bits_of(&self.0)
    }

    pub(crate) fn down_events(&self) -> impl Iterator<Item = Value> {
        self.0.iter().enumerate().map(|(at, key)| key.event("rawKeyDown", bits_of(&self.0[..=at])))
    }

    pub(crate) fn up_events(&self) -> impl Iterator<Item = Value> {
        self.0.iter().enumerate().rev().map(|(at, key)| key.event("keyUp", bits_of(&self.0[..at])))
    }
}

fn bits_of(keys: &[Key]) -> u8 {
    keys.iter().fold(0, |all, key| all | key.modifiers)
}

impl Key {
    fn of_character(character: char) -> Self {
        let upper = character.to_ascii_uppercase();
        let above_a_digit = ")!@#$%^&*(".find(character).map(|digit| digit as u32);
        let punctuation = PUNCTUATION.iter().find(|(plain, shifted, ..)| [*plain, *shifted].contains(&character));
        let (code, number, is_shifted) = match (character, above_a_digit, punctuation) {
            ('a'..='z' | 'A'..='Z', ..) => (format!("Key{upper}"), upper.into(), character == upper),
            ('0'..='9', ..) => (format!("Digit{character}"), character.into(), false),
            (_, Some(digit), _) => (format!("Digit{digit}"), 48 + digit, true),
            (.., Some((plain, _, code, number))) => ((*code).to_owned(), *number, character != *plain),
            _ => (String::new(), 0, false),
        };
        let modifiers = if is_shifted { SHIFT } else { 0 };
        Self { name: character.to_string(), code, number, text: Some(character), modifiers }
    }

    fn named(given: &str) -> Option<Self> {
        let is =
            |name: &str, others: &[&str]| others.iter().chain([&name]).any(|name| name.eq_ignore_ascii_case(given));
        let silent = |name: &str, code: String, number, modifiers| Self {
            name: name.to_owned(),
            code,
            number,
            text: (name == "Enter").then_some('\r'),
            modifiers,
        };
        if let Ok(character) = given.parse::<char>() {
            return (!character.is_control()).then(|| Self::of_character(character));
        }
        let function = given.strip_prefix(['F', 'f']).and_then(|number| number.parse().ok());
        if let Some(number @ 1..=12_u32) = function {
            return Some(silent(&format!("F{number}"), format!("F{number}"), 111 + number, 0));
        }
        let modifier = MODIFIERS.iter().find(|(name, others, ..)| is(name, others));
        let named = NAMED.iter().find(|(name, others, _)| is(name, others));
        modifier
            .map(|(name, _, number, bit)| silent(name, format!("{name}Left"), *number, *bit))
            .or(named.map(|(name, _, number)| silent(name, (*name).to_owned(), *number, 0)))
            .or_else(|| is("Space", &[]).then(|| Self::of_character(' ')))
    }

    fn event(&self, kind: &str, modifiers: u8) -> Value {
        json!({"type": kind, "key": self.name, "code": self.code, "windowsVirtualKeyCode": self.number, "modifiers": modifiers})
    }
}

impl Chord {
    /// Reads `Enter`, `a` or `Control+Shift+ArrowLeft`. An error does not repeat it, in case it is a password.
    pub(crate) fn parse(given: &str) -> ToolResult<Self> {
        let unknown = || {
            ToolError::invalid(
                "That is not a key. Give one character, or a name such as Enter, Tab, Escape, Backspace, ArrowDown \
                 or F5, after any modifiers, as in Control+a. For text, call type_text.",
            )
        };
        let last = given.char_indices().rev().skip(1).find(|(_, c)| *c == '+').map_or(0, |(at, _)| at + 1);
        let modifier = |name| Key::named(name).filter(|key| key.text.is_none() && key.modifiers != 0);
        let held: Vec<Key> =
            given[..last].split_terminator('+').map(modifier).collect::<Option<_>>().ok_or_else(unknown)?;
        let mut key = Key::named(&given[last..]).filter(|_| held.len() <= MODIFIERS.len()).ok_or_else(unknown)?;

        let modifiers = bits_of(&held);
        if let Some(letter) = key.text.filter(char::is_ascii_alphabetic).filter(|_| modifiers != 0) {
            // People write Control+A for the key that is marked A, and do not mean Shift.
            let letter = if modifiers & SHIFT == 0 { letter.to_ascii_lowercase() } else { letter.to_ascii_uppercase() };
            key = Key::of_character(letter);
        }
        if modifiers & (CONTROL | META) != 0 && key.code == "KeyV" || modifiers & SHIFT != 0 && key.code == "Insert" {
            let message = "Pasting is refused, because the clipboard is shared with others. Call type_text instead.";
            return Err(ToolError::invalid(message));
        }
        Ok(Self { held, key })
    }

    pub(crate) fn of_character(character: char) -> Self {
        Self { held: Vec::new(), key: Key::of_character(character) }
    }

    pub(crate) fn copies(&self) -> bool {
        let holds = |wanted: u8| self.held.iter().any(|key| key.modifiers & wanted != 0);
        match self.key.code.as_str() {
            // Control+k and Control+y cut and paste as well, on some systems.
            "KeyC" | "KeyX" | "KeyK" | "KeyY" | "Insert" => holds(CONTROL | META),
            code => code == "Delete" && holds(SHIFT),
        }
    }

    /// Whether it would change a field or press a button, unlike a key that moves the focus or closes a dialog.
    pub(crate) fn edits(&self) -> bool {
        let code = self.key.code.as_str();
        let is_shortcut = bits_of(&self.held) & !SHIFT != 0;
        // These move a list's choice or a slider.
        let steps = code.starts_with("Arrow") || ["Home", "End", "PageUp", "PageDown"].contains(&code);
        let edits_anyway = ["Enter", "Backspace", "Delete", "KeyV", "KeyX", "KeyY", "KeyZ"].contains(&code);
        steps || edits_anyway || self.is_a_character() && !is_shortcut
    }

    /// Whether it could be one character of a password.
    pub(crate) fn is_a_character(&self) -> bool {
        self.key.text.is_some_and(|text| text != '\r')
    }

    /// The parameters of each `Input.dispatchKeyEvent`.
    pub(crate) fn events(&self) -> Vec<Value> {
        let mut events = Vec::new();
        let mut modifiers = 0;
        for key in &self.held {
            modifiers |= key.modifiers;
            events.push(key.event("rawKeyDown", modifiers));
        }
        let text = self.key.text.filter(|_| modifiers & !SHIFT == 0);
        let mut down =
            self.key.event(if text.is_some() { "keyDown" } else { "rawKeyDown" }, modifiers | self.key.modifiers);
        down["text"] = text.map(String::from).unwrap_or_default().into();
        events.extend([down, self.key.event("keyUp", modifiers)]);
        for key in self.held.iter().rev() {
            modifiers &= !key.modifiers;
            events.push(key.event("keyUp", modifiers));
        }
        events
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chord_is_read_however_it_is_spelled() {
        let cases = [
            ("return", ("Enter", "Enter", "\r", 0)),
            ("Ctrl+A", ("a", "KeyA", "", CONTROL)),
            ("shift+a", ("A", "KeyA", "A", SHIFT)),
            ("+", ("+", "Equal", "+", SHIFT)),
            ("Control++", ("+", "Equal", "", CONTROL | SHIFT)),
            ("Space", (" ", "Space", " ", 0)),
            ("F", ("F", "KeyF", "F", SHIFT)),
            ("Alt+f4", ("F4", "F4", "", ALT)),
            ("é", ("é", "", "é", 0)),
        ];
        for (given, (key, code, text, modifiers)) in cases {
            let events = Chord::parse(given).unwrap().events();
            let down = &events[events.len() / 2 - 1];
            assert_eq!(
                json!([down["key"], down["code"], down["text"], down["modifiers"]]),
                json!([key, code, text, modifiers])
            );
        }
    }

    #[test]
    fn what_is_no_key_or_pastes_is_refused() {
        for given in ["", "hello", "a+b", "Control+", "F13", "\n", "Ctrl+V", "Meta+Shift+v", "Shift+Insert"] {
            assert!(Chord::parse(given).is_err(), "{given}");
        }
    }
}
