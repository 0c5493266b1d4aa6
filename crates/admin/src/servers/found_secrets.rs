//! Takes the tokens out of a server's settings, and keeps them in the vault.

use std::{collections::BTreeSet, sync::LazyLock};

use anyhow::{Context, ensure};
use guichet_core::{
    names::SecretName,
    secret::{Secret, redaction::Redactions},
};
use regex::Regex;

use crate::{handles::ProjectAdmin, secrets};

/// An import writes every variable that it cannot fill as `${NAME}`.
pub(super) const VARIABLE_START: &str = "${";
/// The name of a variable or an option that holds a secret ends in one of these.
const SECRET_ENDINGS: [&str; 11] =
    ["key", "token", "secret", "password", "passwd", "_pass", "_pwd", "_pat", "credentials", "cookie", "authorization"];
const MIN_RANDOM_RUN: usize = 20;

static VARIABLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\{([^}]*)\}").expect("a valid pattern"));
static URL_PASSWORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"://[^/:@\s]*:([^/\s]+)@").expect("a valid pattern"));

/// The secrets of one server.
pub(super) struct FoundSecrets {
    server: String,
    /// No secret that is found gets one of these names.
    pub(super) taken_names: BTreeSet<String>,
    pub(super) found: Vec<FoundSecret>,
}

pub(super) struct FoundSecret {
    pub(super) name: SecretName,
    /// This holds a variable if the value itself was not there.
    text: String,
}

/// Says what has become of a server's secrets.
#[derive(Default)]
pub struct StoredSecrets {
    pub moved: Vec<SecretName>,
    /// The operator has yet to set these. Each comes with the text that it stands for.
    pub missing: Vec<(SecretName, String)>,
}

pub(super) fn placeholder(secret: &SecretName) -> String {
    format!("{{{{secrets.{secret}}}}}")
}

impl FoundSecret {
    pub(super) fn value(&self) -> Option<&str> {
        if self.text.contains(VARIABLE_START) { None } else { Some(&self.text) }
    }
}

impl FoundSecrets {
    pub(super) fn of_server(server: &str) -> Self {
        Self { server: server.to_owned(), taken_names: BTreeSet::new(), found: Vec::new() }
    }

    /// Makes a free name out of the server's and `key`.
    pub(super) fn name_for(&self, key: &str, text: &str) -> anyhow::Result<SecretName> {
        let as_name = |text: &str| text.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let prefix = as_name(&self.server) + "_";
        let key = as_name(key.trim_start_matches('-'));
        let wanted = format!("{prefix}{}", key.strip_prefix(&prefix).unwrap_or(&key));
        let is_free = |name: &String| {
            !self.taken_names.contains(name)
                && self.found.iter().all(|other| other.name.as_str() != name || other.text == text)
        };
        numbered(&wanted, "_").find(is_free).unwrap_or_default().parse().context("Its name is too long")
    }

    /// Notes `text` as a secret that is named for the server and for `key`.
    pub(super) fn add(&mut self, key: &str, text: &str) -> anyhow::Result<SecretName> {
        let name = self.name_for(key, text)?;
        if self.found.iter().all(|other| other.name != name) {
            self.found.push(FoundSecret { name: name.clone(), text: text.to_owned() });
        }
        Ok(name)
    }

    /// Returns a program's argument or variable with a placeholder for each secret in it. `key` is the name of the
    /// variable, or of the option that the argument belongs to.
    pub(super) fn extract(&mut self, key: &str, text: &str) -> anyhow::Result<String> {
        if text.contains("{{secrets.") {
            return Ok(text.to_owned());
        }
        if text.contains(VARIABLE_START) {
            let mut filled = text.to_owned();
            for variable in VARIABLE.captures_iter(text) {
                let name = variable[1].rsplit([':', '/']).next().unwrap_or_default();
                filled = filled.replace(&variable[0], &placeholder(&self.add(name, &variable[0])?));
            }
            return Ok(filled);
        }
        if let Some(password) = URL_PASSWORD.captures(text).and_then(|url| url.get(1)) {
            let secret = placeholder(&self.add("password", password.as_str())?);
            return Ok(format!("{}{secret}{}", &text[..password.start()], &text[password.end()..]));
        }
        if !is_secret(key, text) {
            return Ok(text.to_owned());
        }
        Ok(placeholder(&self.add(if key.is_empty() { "token" } else { key }, text)?))
    }

    /// Fails if a secret would replace another value in the vault.
    pub(super) async fn check(&self, admin: &ProjectAdmin) -> anyhow::Result<()> {
        let vault = admin.store().vault.secrets(admin.name()).await?;
        for secret in &self.found {
            if let (Some(value), Ok(stored)) = (secret.value(), vault.operator_secret(&secret.name).map(Secret::expose))
            {
                ensure!(value == stored, "The vault has another secret named {}.", secret.name);
            }
        }
        Ok(())
    }

    /// Names those that the vault has already, and for which the settings have only a variable.
    pub(super) async fn reused(&self, admin: &ProjectAdmin) -> anyhow::Result<Vec<SecretName>> {
        let vault = admin.store().vault.secrets(admin.name()).await?;
        let is_reused = |secret: &&FoundSecret| secret.value().is_none() && vault.operator_secret(&secret.name).is_ok();
        Ok(self.found.iter().filter(is_reused).map(|secret| secret.name.clone()).collect())
    }

    pub(super) async fn store(&self, admin: &ProjectAdmin) -> anyhow::Result<StoredSecrets> {
        self.check(admin).await?;
        let mut stored = StoredSecrets::default();
        for secret in &self.found {
            let name = secret.name.clone();
            let is_in_vault = secrets::is_set_by_operator(admin, &name).await?;
            match secret.value() {
                Some(value) => {
                    if !is_in_vault {
                        let set = secrets::set(admin, &name, Vec::new(), value).await;
                        set.with_context(|| format!("{name} cannot be kept"))?;
                    }
                    stored.moved.push(name);
                }
                None if is_in_vault => {}
                None => stored.missing.push((name, secret.text.clone())),
            }
        }
        Ok(stored)
    }
}

/// Yields `name`, and then `name` with 2, 3 and so on after it.
pub(super) fn numbered(name: &str, separator: &str) -> impl Iterator<Item = String> {
    (1..).map(move |number: u32| if number == 1 { name.to_owned() } else { format!("{name}{separator}{number}") })
}

/// A secret is masked in every result, so an ordinary setting must not be taken for one.
fn is_secret(key: &str, text: &str) -> bool {
    let key = key.to_lowercase();
    let is_path = ["/", "~/", "./", "../"].iter().any(|start| text.starts_with(start)) && !text.contains(['+', '=']);
    if is_path || matches!(text, "true" | "false") || !Redactions::can_mask(text) {
        return false;
    }
    let is_random = |run: &str| {
        run.len() >= MIN_RANDOM_RUN && run.contains(|c: char| c.is_ascii_digit()) && run.contains(char::is_alphabetic)
    };
    let has_random_run = text.split(|c: char| !c.is_ascii_alphanumeric()).any(is_random);
    SECRET_ENDINGS.iter().any(|ending| key.ends_with(ending)) || has_random_run && !key.ends_with("id")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_gets_a_placeholder_and_an_ordinary_setting_stays() {
        let cases = [
            ("SHOP_API_KEY", "hunter2", "{{secrets.SHOP_API_KEY}}"),
            ("--api-key", "another", "{{secrets.SHOP_API_KEY_2}}"),
            ("", "ghp_a1b2c3d4e5f6a7b8c9d0e1f2", "{{secrets.SHOP_TOKEN}}"),
            ("", "postgres://me:p@ss@db.example/a", "postgres://me:{{secrets.SHOP_PASSWORD}}@db.example/a"),
            ("HEADER", "Bearer ${input:pat}", "Bearer {{secrets.SHOP_PAT}}"),
            ("MAX_TOKENS", "4096", "4096"),
            ("GIT_AUTHOR_NAME", "A Name", "A Name"),
            ("MODEL", "text-model-mini-2024-07-18", "text-model-mini-2024-07-18"),
            ("GOOGLE_APPLICATION_CREDENTIALS", "/home/a/key.json", "/home/a/key.json"),
            ("BASE_ID", "a1b2c3d4e5f6a7b8c9d0e1f2", "a1b2c3d4e5f6a7b8c9d0e1f2"),
        ];
        let mut secrets = FoundSecrets::of_server("shop");
        for (key, text, expected) in cases {
            assert_eq!(secrets.extract(key, text).unwrap(), expected);
        }
        let values = Vec::from_iter(secrets.found.iter().map(FoundSecret::value));
        assert_eq!(
            values,
            [Some("hunter2"), Some("another"), Some("ghp_a1b2c3d4e5f6a7b8c9d0e1f2"), Some("p@ss"), None]
        );
    }
}
