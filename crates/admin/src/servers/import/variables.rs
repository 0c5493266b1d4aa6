//! Reads the variables in a client's settings. The environment's secrets are never read, since a repository's file could
//! name any of them and say where it goes.

use std::{env, path::Path, sync::LazyLock};

use guichet_core::secret::redaction::is_credential;
use regex::{Captures, Regex};
use url::Url;

/// The spellings are `${NAME}` or `${env:NAME}`, opencode's `{env:NAME}` or `{file:PATH}`, and `$NAME` as a word.
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"\$\{(?:env:)?([^}]+)\}|\{(?:env:([^}]+)|(file:[^}]+))\}|(?<before>^|[\s=:/])\$([A-Z_][A-Z0-9_]+)\b";
    Regex::new(pattern).expect("a valid pattern")
});

/// Fills in the variables that name a known folder or have a default, and writes every other one as `${NAME}`.
pub(super) fn expand(text: &str, directory: &Path) -> String {
    let replace = |found: &Captures<'_>| {
        let before = found.name("before").map_or("", |before| before.as_str());
        let (name, default) = name_and_default(found);
        let value =
            known_folder(name, directory).or_else(|| default.filter(|_| !is_credential(name)).map(str::to_owned));
        format!("{before}{}", value.unwrap_or_else(|| format!("${{{name}}}")))
    };
    VARIABLE.replace_all(text, replace).into_owned()
}

/// Does as [`expand`] for a server's address. If a variable names the host, this one alone is read from the environment.
pub(super) fn expand_address(text: &str, directory: &Path) -> String {
    if let Some(found) = VARIABLE.captures(text).filter(|found| found.get_match().start() == 0)
        && let rest = &text[found.get_match().end()..]
        && (rest.is_empty() || rest.starts_with('/'))
        && let Some(address) = address_in(name_and_default(&found).0)
    {
        return address + &expand(rest, directory);
    }
    expand(text, directory)
}

fn name_and_default<'a>(found: &Captures<'a>) -> (&'a str, Option<&'a str>) {
    let written = found.iter().flatten().last().map_or("", |written| written.as_str());
    written.split_once(":-").map_or((written, None), |(name, default)| (name, Some(default)))
}

fn known_folder(name: &str, directory: &Path) -> Option<String> {
    let folder = match name {
        "HOME" | "USERPROFILE" | "userHome" => directories::BaseDirs::new()?.home_dir().to_owned(),
        "PWD" | "workspaceFolder" | "workspaceRoot" | "CLAUDE_PROJECT_DIR" => directory.to_owned(),
        "/" | "pathSeparator" => std::path::MAIN_SEPARATOR_STR.into(),
        _ => return None,
    };
    Some(folder.to_string_lossy().into_owned())
}

/// An address without a password or a query tells nothing to anybody but the host that it names.
fn address_in(variable: &str) -> Option<String> {
    let text = env::var(variable).ok()?;
    let url = Url::parse(&text).ok()?;
    let is_plain = url.username().is_empty() && url.password().is_none() && url.query().is_none();
    if is_plain && matches!(url.scheme(), "http" | "https") { Some(text) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_clients_spelling_is_read_and_no_secret_is() {
        let cases = [
            ("Bearer $TOKEN", "Bearer ${TOKEN}"),
            ("{env:TOKEN} ${env:TOKEN} ${input:key} {file:~/key}", "${TOKEN} ${TOKEN} ${input:key} ${file:~/key}"),
            ("${GUICHET_UNSET:-https://a.example}/mcp", "https://a.example/mcp"),
            ("${API_KEY:-}", "${API_KEY}"),
            ("https://a.example/${PATH}", "https://a.example/${PATH}"),
            ("${PATH}", "${PATH}"),
            ("${workspaceFolder}${/}src", "/work/src"),
            ("pa$WORD $2b$10$AB costs $5", "pa$WORD $2b$10$AB costs $5"),
        ];
        for (text, expected) in cases {
            assert_eq!(expand(text, Path::new("/work")), expected);
        }
    }
}
