//! Turns key names and text into the events that a US keyboard would send.

use guichet_core::error::{ToolError, ToolResult};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::cdp::input::{ALT, CONTROL, DispatchKeyEvent, KeyEventKind, META, Modifiers, SHIFT};

/// Each key has its name, its other spellings, and its Windows key code.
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

const MODIFIERS: [(&str, &[&str], u32, Modifiers); 4] = [
    ("Alt", &["Option"], 18, ALT),
    ("Control", &["Ctrl", "ControlOrMeta"], 17, CONTROL),
    ("Meta", &["Cmd", "Command"], 91, META),
    ("Shift", &[], 16, SHIFT),
];

/// Each key has its character alone and with Shift, its physical key, and its Windows key code.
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

/// These are typed with Shift and the digits from 0 to 9.
const ABOVE_DIGITS: &str = ")!@#$%^&*(";
const F1_KEY_CODE: u32 = 112;

#[derive(Clone, Debug, PartialEq)]
struct Key {
    name: String,
    /// The physical key, such as `KeyA`.
    code: String,
    windows_key_code: u32,
    text: Option<char>,
    /// The modifiers that it is, or that its character needs.
    modifiers: Modifiers,
}

/// One key, with the modifiers that are held for it.
#[derive(Debug, PartialEq)]
pub(crate) struct Chord {
    held: HeldKeys,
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

/// Modifier keys, in the order in which they go down.
#[derive(Debug, Default, PartialEq)]
pub(super) struct HeldKeys(Vec<Key>);

impl HeldKeys {
    /// Holds each of the modifiers once.
    pub(super) fn new(modifiers: &[Modifier]) -> Self {
        let all = [Modifier::Alt, Modifier::Control, Modifier::Meta, Modifier::Shift].into_iter().zip(MODIFIERS);
        let held = all.filter(|(modifier, _)| modifiers.contains(modifier));
        Self(held.filter_map(|(_, (name, ..))| Key::named(name)).collect())
    }

    pub(super) fn modifiers(&self) -> Modifiers {
        modifiers_of(&self.0)
    }

    fn holds_any(&self, wanted: Modifiers) -> bool {
        self.modifiers() & wanted != 0
    }

    pub(super) fn down_events(&self) -> impl Iterator<Item = DispatchKeyEvent> {
        self.0.iter().enumerate().map(|(at, key)| key.event(KeyEventKind::RawDown, modifiers_of(&self.0[..=at])))
    }

    pub(super) fn up_events(&self) -> impl Iterator<Item = DispatchKeyEvent> {
        self.0.iter().enumerate().rev().map(|(at, key)| key.event(KeyEventKind::Up, modifiers_of(&self.0[..at])))
    }
}

fn modifiers_of(keys: &[Key]) -> Modifiers {
    keys.iter().fold(0, |all, key| all | key.modifiers)
}

/// Does what Enter does in an editor, without the key, which would send a half-written message.
pub(super) fn new_paragraph_events() -> [DispatchKeyEvent; 2] {
    let key = Key::without_text("Unidentified", "", 0);
    let down = DispatchKeyEvent { commands: &["insertParagraph"], ..key.event(KeyEventKind::RawDown, 0) };
    [down, key.event(KeyEventKind::Up, 0)]
}

impl Key {
    fn without_text(name: &str, code: &str, windows_key_code: u32) -> Self {
        Self { name: name.to_owned(), code: code.to_owned(), windows_key_code, text: None, modifiers: 0 }
    }

    fn of_character(character: char) -> Self {
        let key = |code: String, windows_key_code: u32, is_shifted: bool| Self {
            name: character.to_string(),
            code,
            windows_key_code,
            text: Some(character),
            modifiers: if is_shifted { SHIFT } else { 0 },
        };
        let punctuation = PUNCTUATION.iter().find(|(plain, shifted, ..)| [*plain, *shifted].contains(&character));
        if character.is_ascii_alphabetic() {
            let upper = character.to_ascii_uppercase();
            key(format!("Key{upper}"), upper.into(), character == upper)
        } else if character.is_ascii_digit() {
            key(format!("Digit{character}"), character.into(), false)
        } else if let Some(digit) = ABOVE_DIGITS.find(character) {
            key(format!("Digit{digit}"), u32::from('0') + digit as u32, true)
        } else if let Some((plain, _, code, windows_key_code)) = punctuation {
            key((*code).to_owned(), *windows_key_code, character != *plain)
        } else {
            key(String::new(), 0, false)
        }
    }

    fn named(given: &str) -> Option<Self> {
        let is_named =
            |name: &str, others: &[&str]| others.iter().chain([&name]).any(|name| name.eq_ignore_ascii_case(given));
        if let Ok(character) = given.parse::<char>() {
            return if character.is_control() { None } else { Some(Self::of_character(character)) };
        }
        if is_named("Space", &[]) {
            return Some(Self::of_character(' '));
        }
        if let Some(Ok(number @ 1..=12)) = given.strip_prefix(['F', 'f']).map(str::parse::<u32>) {
            let name = format!("F{number}");
            return Some(Self::without_text(&name, &name, F1_KEY_CODE + number - 1));
        }
        if let Some((name, _, key_code, modifiers)) = MODIFIERS.iter().find(|(name, others, ..)| is_named(name, others))
        {
            return Some(Self { modifiers: *modifiers, ..Self::without_text(name, &format!("{name}Left"), *key_code) });
        }
        let (name, _, key_code) = NAMED.iter().find(|(name, others, _)| is_named(name, others))?;
        let text = if *name == "Enter" { Some('\r') } else { None };
        Some(Self { text, ..Self::without_text(name, name, *key_code) })
    }

    fn is_a_modifier(&self) -> bool {
        self.text.is_none() && self.modifiers != 0
    }

    fn event(&self, kind: KeyEventKind, modifiers: Modifiers) -> DispatchKeyEvent {
        DispatchKeyEvent {
            kind,
            key: self.name.clone(),
            code: self.code.clone(),
            windows_virtual_key_code: self.windows_key_code,
            modifiers,
            text: String::new(),
            commands: &[],
        }
    }
}

impl Chord {
    /// Reads `Enter`, `a` or `Control+Shift+ArrowLeft`. An error does not repeat it, in case it is a password.
    pub(crate) fn parse(given: &str) -> ToolResult<Self> {
        let Some(chord) = Self::read_names(given) else {
            return Err(ToolError::invalid(
                "That is not a key. Give one character, or a name such as Enter, Tab, Escape, Backspace, ArrowDown \
                 or F5, after any modifiers, as in Control+a. For text, call type_text.",
            ));
        };
        if chord.pastes() {
            let message = "Pasting is refused, because the clipboard is shared with others. Call type_text instead.";
            return Err(ToolError::invalid(message));
        }
        Ok(chord)
    }

    fn read_names(given: &str) -> Option<Self> {
        // The last character may be the key `+` itself.
        let last_separator = given.char_indices().rev().skip(1).find(|(_, character)| *character == '+');
        let (modifier_names, key_name) = given.split_at(last_separator.map_or(0, |(at, _)| at + 1));
        let held = HeldKeys(modifier_names.split_terminator('+').map(Key::named).collect::<Option<_>>()?);
        if held.0.len() > MODIFIERS.len() || !held.0.iter().all(Key::is_a_modifier) {
            return None;
        }
        let key = Key::named(key_name)?;
        let key = match key.text {
            // People write Control+A for the key that is marked A, and do not mean Shift.
            Some(letter @ ('a'..='z' | 'A'..='Z')) if !held.0.is_empty() => {
                let is_shifted = held.holds_any(SHIFT);
                Key::of_character(if is_shifted { letter.to_ascii_uppercase() } else { letter.to_ascii_lowercase() })
            }
            _ => key,
        };
        Some(Self { held, key })
    }

    pub(super) fn of_character(character: char) -> Self {
        Self { held: HeldKeys::default(), key: Key::of_character(character) }
    }

    fn pastes(&self) -> bool {
        match self.key.code.as_str() {
            "KeyV" => self.held.holds_any(CONTROL | META),
            "Insert" => self.held.holds_any(SHIFT),
            _ => false,
        }
    }

    pub(crate) fn copies(&self) -> bool {
        match self.key.code.as_str() {
            // Control+k and Control+y cut and paste as well, on some systems.
            "KeyC" | "KeyX" | "KeyK" | "KeyY" | "Insert" => self.held.holds_any(CONTROL | META),
            "Delete" => self.held.holds_any(SHIFT),
            _ => false,
        }
    }

    fn is_a_shortcut(&self) -> bool {
        self.held.holds_any(!SHIFT)
    }

    /// Whether it would change a field or press a button, unlike a key that moves the focus or closes a dialog.
    pub(crate) fn edits(&self) -> bool {
        let code = self.key.code.as_str();
        // These move a list's choice or a slider.
        let steps = code.starts_with("Arrow") || ["Home", "End", "PageUp", "PageDown"].contains(&code);
        let edits_anyway = ["Enter", "Backspace", "Delete", "KeyV", "KeyX", "KeyY", "KeyZ"].contains(&code);
        steps || edits_anyway || self.is_a_character() && !self.is_a_shortcut()
    }

    /// Whether it could be one character of a password.
    pub(crate) fn is_a_character(&self) -> bool {
        self.key.text.is_some_and(|text| text != '\r')
    }

    pub(super) fn events(&self) -> Vec<DispatchKeyEvent> {
        let held_modifiers = self.held.modifiers();
        let modifiers = held_modifiers | self.key.modifiers;
        let down = match self.key.text {
            Some(text) if !self.is_a_shortcut() => {
                DispatchKeyEvent { text: text.to_string(), ..self.key.event(KeyEventKind::Down, modifiers) }
            }
            Some(_) | None => self.key.event(KeyEventKind::RawDown, modifiers),
        };
        let up = self.key.event(KeyEventKind::Up, held_modifiers);
        self.held.down_events().chain([down, up]).chain(self.held.up_events()).collect()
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
        for (given, expected) in cases {
            let events = Chord::parse(given).unwrap().events();
            let down = &events[events.len() / 2 - 1];
            assert_eq!((&*down.key, &*down.code, &*down.text, down.modifiers), expected);
        }
    }

    #[test]
    fn what_is_no_key_or_pastes_is_refused() {
        for given in ["", "hello", "a+b", "Control+", "F13", "\n", "Ctrl+V", "Meta+Shift+v", "Shift+Insert"] {
            assert!(Chord::parse(given).is_err(), "{given}");
        }
    }
}
