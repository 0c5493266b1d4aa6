//! The operator's text with places for secrets and arguments. It is read once, so what fills a place is never read.

use std::{fmt, str::FromStr};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{error::ToolResult, names::SecretName};

#[derive(Clone, Debug, PartialEq)]
pub struct Template {
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Text(String),
    /// `{{secrets.NAME}}` or `{{NAME}}`.
    Secret(SecretName),
    /// `{name}`.
    Argument(String),
}

impl FromStr for Template {
    type Err = String;

    fn from_str(mut rest: &str) -> Result<Self, String> {
        let ends_a_name = |c: char| !c.is_alphanumeric() && !"_-".contains(c);
        let mut parts = Vec::new();
        while let Some(first) = rest.chars().next() {
            if let Some(inner) = rest.strip_prefix("{{") {
                let (name, after) = inner.split_once("}}").ok_or("\"{{\" is not closed by \"}}\".")?;
                let name = name.trim().strip_prefix("secrets.").unwrap_or(name.trim());
                parts.push(Part::Secret(name.parse().map_err(|error| format!("{error}"))?));
                rest = after;
            } else if let Some(inner) = rest.strip_prefix('{')
                && let Some((name, after)) =
                    inner.find(ends_a_name).filter(|end| *end > 0).map(|end| inner.split_at(end))
                && let Some(after) = after.strip_prefix('}')
            {
                parts.push(Part::Argument(name.to_owned()));
                rest = after;
            } else {
                match parts.last_mut() {
                    Some(Part::Text(text)) => text.push(first),
                    _ => parts.push(Part::Text(first.into())),
                }
                rest = &rest[first.len_utf8()..];
            }
        }
        Ok(Self { parts })
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parts.iter().try_for_each(|part| match part {
            Part::Text(text) => f.write_str(text),
            Part::Secret(name) => write!(f, "{{{{secrets.{name}}}}}"),
            Part::Argument(name) => write!(f, "{{{name}}}"),
        })
    }
}

impl Template {
    pub fn arguments(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| if let Part::Argument(name) = part { Some(name.as_str()) } else { None })
    }

    pub fn secrets(&self) -> impl Iterator<Item = &SecretName> {
        self.parts.iter().filter_map(|part| if let Part::Secret(name) = part { Some(name) } else { None })
    }

    /// Each function is also given the text that stands before its place.
    pub fn fill(
        &self,
        secret: impl Fn(&SecretName, &str) -> ToolResult<String>,
        argument: impl Fn(&str, &str) -> ToolResult<String>,
    ) -> ToolResult<String> {
        self.parts.iter().try_fold(String::new(), |before, part| {
            let next = match part {
                Part::Text(text) => text.clone(),
                Part::Secret(name) => secret(name, &before)?,
                Part::Argument(name) => argument(name, &before)?,
            };
            Ok(before + &next)
        })
    }
}

/// `text` with no character that means anything in a path or a query.
pub fn percent_encoded(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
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
