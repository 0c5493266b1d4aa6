//! Parses and fills the operator's text that has placeholders for secrets and arguments. The text is parsed once, so
//! a value that fills a placeholder is never taken for another.

use std::{fmt, str::FromStr};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{error::ToolResult, names::SecretName};

const RESERVED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Clone, Debug, PartialEq)]
pub struct Template {
    pub parts: Vec<TemplatePart>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TemplatePart {
    Text(String),
    /// A placeholder that is written `{{secrets.NAME}}` or `{{NAME}}`.
    Secret(SecretName),
    /// A placeholder that is written `{name}`.
    Argument(String),
}

impl FromStr for Template {
    type Err = String;

    fn from_str(mut rest: &str) -> Result<Self, String> {
        let mut parts = Vec::new();
        while let Some(first) = rest.chars().next() {
            if let Some(inner) = rest.strip_prefix("{{") {
                let (name, after) = inner.split_once("}}").ok_or("\"{{\" is not closed by \"}}\".")?;
                let name = name.trim();
                let name = name.strip_prefix("secrets.").unwrap_or(name);
                parts.push(TemplatePart::Secret(name.parse().map_err(|error| format!("{error}"))?));
                rest = after;
            } else if let Some((name, after)) = split_argument(rest) {
                parts.push(TemplatePart::Argument(name.to_owned()));
                rest = after;
            } else {
                match parts.last_mut() {
                    Some(TemplatePart::Text(text)) => text.push(first),
                    _ => parts.push(TemplatePart::Text(first.into())),
                }
                rest = &rest[first.len_utf8()..];
            }
        }
        Ok(Self { parts })
    }
}

/// Splits a text that begins with `{name}` into the name and what follows the braces.
fn split_argument(text: &str) -> Option<(&str, &str)> {
    let inner = text.strip_prefix('{')?;
    let name_bytes = inner.find(|c: char| !c.is_alphanumeric() && !"_-".contains(c))?;
    if name_bytes == 0 {
        return None;
    }
    let (name, after) = inner.split_at(name_bytes);
    Some((name, after.strip_prefix('}')?))
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for part in &self.parts {
            match part {
                TemplatePart::Text(text) => f.write_str(text)?,
                TemplatePart::Secret(name) => write!(f, "{{{{secrets.{name}}}}}")?,
                TemplatePart::Argument(name) => write!(f, "{{{name}}}")?,
            }
        }
        Ok(())
    }
}

impl Template {
    pub fn arguments(&self) -> impl Iterator<Item = &str> {
        self.parts
            .iter()
            .filter_map(|part| if let TemplatePart::Argument(name) = part { Some(name.as_str()) } else { None })
    }

    pub fn secrets(&self) -> impl Iterator<Item = &SecretName> {
        self.parts.iter().filter_map(|part| if let TemplatePart::Secret(name) = part { Some(name) } else { None })
    }

    /// Fills each placeholder. Each function is given the placeholder's name and the text that stands before it.
    pub fn fill(
        &self,
        fill_secret: impl Fn(&SecretName, &str) -> ToolResult<String>,
        fill_argument: impl Fn(&str, &str) -> ToolResult<String>,
    ) -> ToolResult<String> {
        let mut filled = String::new();
        for part in &self.parts {
            let piece = match part {
                TemplatePart::Text(text) => text.clone(),
                TemplatePart::Secret(name) => fill_secret(name, &filled)?,
                TemplatePart::Argument(name) => fill_argument(name, &filled)?,
            };
            filled.push_str(&piece);
        }
        Ok(filled)
    }
}

/// Encodes every character of `text` that means anything in a path or a query.
pub fn percent_encoded(text: &str) -> String {
    utf8_percent_encode(text, RESERVED_IN_URLS).to_string()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn filled(template: &str, argument: &str) -> String {
        let template: Template = template.parse().unwrap();
        template.fill(|name, _| Ok(format!("<{name}>")), |_, _| Ok(argument.to_owned())).unwrap()
    }

    #[test]
    fn both_spellings_of_a_secret_are_places_and_other_braces_are_text() {
        assert_eq!(filled(r#"{{secrets.A}} {{ B }} {id} {"a": 1} {}"#, "7"), r#"<A> <B> 7 {"a": 1} {}"#);
        assert!(["{{A", "{{a b}}", "{{}}"].iter().all(|text| text.parse::<Template>().is_err()));
    }

    #[test]
    fn a_long_text_of_open_braces_is_read_once() {
        let text = "{a".repeat(2 << 20);
        assert!(filled(&text, "") == text);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_argument_is_never_read_as_a_place(argument in r"(\{\{|\}\}|secrets\.|A|\{id\}|.){0,8}") {
            prop_assert_eq!(filled("{{A}}/{id}{id}", &argument), format!("<A>/{argument}{argument}"));
        }
    }
}
