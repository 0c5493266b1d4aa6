//! Turns a client's entry for a server with an address into a declaration, with a secret in place of each token.

use anyhow::{Context, ensure};
use guichet_core::secret::redaction::{Redactions, is_credential};
use serde_json::Value;
use toml_edit::{Array, InlineTable, Table, value};

use super::{
    entry::{ClientEntry, field, texts},
    variables::expand_address,
};
use crate::servers::{
    found_secrets::{FoundSecrets, VARIABLE_START, placeholder},
    library,
};

const MIN_TOKEN_LENGTH: usize = 20;

/// A server as `guichet.toml` would declare it.
pub(super) struct Declaration {
    pub(super) table: Table,
    pub(super) secrets: FoundSecrets,
}

pub(super) struct RemoteEndpoint {
    url: String,
    headers: Vec<(String, String)>,
}

impl RemoteEndpoint {
    /// Gives `None` for a local server.
    pub(super) fn of(entry: &ClientEntry) -> Option<Self> {
        let Some(url) = ["httpUrl", "url", "serverUrl"].into_iter().find_map(|key| entry.field(key).as_str()) else {
            return Self::behind_mcp_remote(entry);
        };
        let mut headers = Vec::from_iter(entry.pairs("headers").chain(entry.pairs("http_headers")));
        // Codex names the variables that hold its tokens.
        headers.extend(entry.pairs("env_http_headers").map(|(name, variable)| (name, format!("${{{variable}}}"))));
        if let Some(variable) = entry.field("bearer_token_env_var").as_str() {
            headers.push(("Authorization".to_owned(), format!("Bearer ${{{variable}}}")));
        }
        Some(Self { url: expand_address(url.trim(), &entry.directory), headers })
    }

    /// `mcp-remote` is a program that only passes a client's messages on to an address.
    fn behind_mcp_remote(entry: &ClientEntry) -> Option<Self> {
        let variables = entry.environment();
        let fill = |word| {
            variables.iter().fold(word, |word: String, (name, value)| word.replace(&format!("${{{name}}}"), value))
        };
        let words = Vec::from_iter(entry.command().into_iter().map(fill));
        let mut from_program = words.iter().skip_while(|word| word.split('@').next() != Some("mcp-remote"));
        let url = from_program.find(|word| word.starts_with("http"))?;
        let headers = words.windows(2).filter(|pair| pair[0] == "--header").filter_map(|pair| pair[1].split_once(':'));
        let headers = headers.map(|(name, value)| (name.trim().to_owned(), value.to_owned())).collect();
        Some(Self { url: url.clone(), headers })
    }

    pub(super) fn to_declaration(&self, server: &str, entry: &ClientEntry) -> anyhow::Result<Declaration> {
        let mut texts = self.headers.iter().map(|(_, text)| text).chain([&self.url]);
        ensure!(texts.all(|text| !text.contains("{{")), "It names a secret of Guichet's. Declare it in guichet.toml.");
        let (base, query) = self.url.split_once('?').unwrap_or((&self.url, ""));
        let mut declaration = Declaration { table: Table::new(), secrets: FoundSecrets::of_server(server) };
        let base = declaration.extract_path_secrets(base)?;
        ensure!(
            !base.contains(VARIABLE_START),
            "Its address depends on a variable. Declare it with `guichet server add`."
        );
        let query = declaration.extract_query_secrets(query)?;
        declaration.table["url"] = value(if query.is_empty() { base.clone() } else { format!("{base}?{query}") });
        if uses_sse(entry, &base) {
            declaration.table["transport"] = value("sse");
        }
        declaration.add_headers(&self.headers)?;
        if declaration.secrets.found.is_empty() {
            declaration.add_oauth(entry, &base)?;
        }
        Ok(declaration)
    }
}

/// Returns an address that the operator has typed, with a placeholder for each token in it.
pub(in crate::servers) fn extract_from_address(
    url: &str,
    secrets: FoundSecrets,
) -> anyhow::Result<(String, FoundSecrets)> {
    if url.contains(VARIABLE_START) {
        return Ok((url.to_owned(), secrets));
    }
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    let mut declaration = Declaration { table: Table::new(), secrets };
    let base = declaration.extract_path_secrets(base)?;
    let query = declaration.extract_query_secrets(query)?;
    Ok((if query.is_empty() { base } else { format!("{base}?{query}") }, declaration.secrets))
}

fn uses_sse(entry: &ClientEntry, base_url: &str) -> bool {
    if entry.command().iter().any(|word| word == "sse-only") {
        return true;
    }
    let kind = ["type", "transport"].into_iter().find_map(|key| entry.field(key).as_str()).map(str::to_lowercase);
    match kind.as_deref() {
        _ if entry.field("httpUrl").is_string() => false,
        None if entry.is_geminis && entry.field("url").is_string() => true,
        None | Some("stdio" | "local" | "remote") => base_url.trim_end_matches('/').ends_with("/sse"),
        Some(kind) => kind == "sse",
    }
}

/// A long word may be a token, whatever its name, and is better in the vault than in a file.
fn looks_random(text: &str) -> bool {
    let is_path = text.contains('/') && text.contains('.');
    let is_prose = text.contains(',') || text.matches(' ').count() * 12 > text.len();
    text.len() >= MIN_TOKEN_LENGTH && !is_path && !is_prose && text.contains(|c: char| c.is_ascii_digit())
}

fn is_secret(key: &str, text: &str) -> bool {
    text.contains(VARIABLE_START) || looks_random(text) || is_credential(key) && Redactions::can_mask(text)
}

/// Splits a header's value into what stands before its token, such as `Bearer `, and the token.
fn split_token(text: &str) -> (String, &str) {
    if let Some(variable) = text.find(VARIABLE_START) {
        return (text[..variable].to_owned(), &text[variable..]);
    }
    match text.split_once(' ') {
        Some((scheme, token)) if scheme.chars().all(char::is_alphabetic) => (format!("{scheme} "), token.trim()),
        _ => (String::new(), text),
    }
}

impl Declaration {
    fn extract_path_secrets(&mut self, base_url: &str) -> anyhow::Result<String> {
        let mut segments = Vec::from_iter(base_url.split('/').map(str::to_owned));
        // The scheme, an empty segment and the host come before the path.
        let is_token =
            |segment: &str| segment.contains(VARIABLE_START) || looks_random(segment) && !segment.contains(['%', '{']);
        let tokens = segments.iter_mut().skip(3).filter(|segment| is_token(segment));
        for (index, token) in tokens.enumerate() {
            let key = if index == 0 { "path".to_owned() } else { format!("path_{}", index + 1) };
            *token = placeholder(&self.secrets.add(&key, token)?);
        }
        Ok(segments.join("/"))
    }

    fn extract_query_secrets(&mut self, query: &str) -> anyhow::Result<String> {
        let mut pairs = Vec::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            pairs.push(match url::form_urlencoded::parse(pair.as_bytes()).next() {
                Some((key, text)) if is_secret(&key, &text) && !text.contains("{{") => {
                    format!("{key}={}", placeholder(&self.secrets.add(&key, &text)?))
                }
                _ => pair.to_owned(),
            });
        }
        Ok(pairs.join("&"))
    }

    /// The first header that holds a token becomes the server's `auth`.
    fn add_headers(&mut self, headers: &[(String, String)]) -> anyhow::Result<()> {
        let mut other_headers = InlineTable::new();
        for (header, text) in headers {
            let text = text.trim();
            let (prefix, token) = split_token(text);
            if !is_secret(header, token) {
                other_headers.insert(header, text.into());
                continue;
            }
            let is_authorization = header.eq_ignore_ascii_case("authorization");
            let key =
                if is_authorization { "token" } else { header.trim_start_matches(['x', 'X']).trim_start_matches('-') };
            let secret = self.secrets.add(key, token)?;
            if self.table.contains_key("auth") {
                other_headers.insert(header, format!("{prefix}{}", placeholder(&secret)).into());
                continue;
            }
            let mut auth = InlineTable::from_iter([("secret", secret.as_str())]);
            if !is_authorization || prefix != "Bearer " {
                auth.extend([("header", header), ("prefix", &prefix)]);
            }
            self.table["auth"] = value(auth);
        }
        if !other_headers.is_empty() {
            self.table["headers"] = value(other_headers);
        }
        Ok(())
    }

    fn add_oauth(&mut self, entry: &ClientEntry, base_url: &str) -> anyhow::Result<()> {
        let mut oauth = InlineTable::new();
        if let id @ Value::String(_) = oauth_field(entry, &["clientId", "client_id"]) {
            let id = entry.text(id);
            ensure!(!id.contains(VARIABLE_START), "Its client id is a variable. Declare it in guichet.toml.");
            oauth.insert("client_id", id.into());
            if let secret @ Value::String(_) = oauth_field(entry, &["clientSecret", "client_secret"]) {
                oauth.insert("client_secret", self.secrets.add("client_secret", &entry.text(secret))?.as_str().into());
            }
            if let Some(address) = redirect_address(entry)? {
                oauth.insert("redirect_uri", address.into());
            }
        }
        let scopes = texts(oauth_field(entry, &["scopes", "scope"])).chain(texts(entry.field("scopes")));
        let scopes = Array::from_iter(scopes.flat_map(str::split_whitespace));
        if !scopes.is_empty() {
            oauth.insert("scopes", scopes.into());
        }
        let known = library::find_by_url(base_url.trim_end_matches('/'));
        let is_known_to_use_it = known.is_some_and(|known| known["auth"].as_str() == Some("oauth"));
        let says_so = entry.field("oauth").is_object() && field(entry.field("oauth"), "enabled") != false;
        if !oauth.is_empty() {
            self.table["auth"] = value(InlineTable::from_iter([("oauth", oauth)]));
        } else if is_known_to_use_it || says_so {
            self.table["auth"] = value("oauth");
        }
        Ok(())
    }
}

/// A client that is registered by hand is registered for the address at which the other program listened.
fn redirect_address(entry: &ClientEntry) -> anyhow::Result<Option<String>> {
    if let Some(address) = oauth_field(entry, &["redirectUri"]).as_str() {
        return Ok(Some(address.to_owned()));
    }
    let port = oauth_field(entry, &["callbackPort"]);
    if port.is_null() {
        return Ok(None);
    }
    let port: u16 = entry.text(port).parse().context("Its callbackPort is no port")?;
    Ok(Some(format!("http://localhost:{port}/callback")))
}

/// Finds a setting under any of its `spellings`. Claude Code has `oauth.clientId`, and Cursor `auth.CLIENT_ID`.
fn oauth_field<'a>(entry: &'a ClientEntry, spellings: &[&str]) -> &'a Value {
    let holders = [entry.field("oauth"), entry.field("auth")];
    let mut candidates = holders.into_iter().flat_map(|holder| spellings.iter().map(move |key| field(holder, key)));
    candidates.find(|candidate| !candidate.is_null()).unwrap_or(&Value::Null)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const TOKEN: &str = "a1b2c3d4e5f6a7b8c9d0e1f2";

    fn converted(settings: Value) -> (String, Vec<(String, Option<String>)>) {
        let entry = ClientEntry { settings, ..ClientEntry::default() };
        let Declaration { table, secrets } =
            RemoteEndpoint::of(&entry).unwrap().to_declaration("shop", &entry).unwrap();
        let secrets = secrets.found.iter().map(|secret| (secret.name.to_string(), secret.value().map(str::to_owned)));
        (table.to_string(), secrets.collect())
    }

    #[test]
    fn a_token_in_the_path_becomes_a_secret() {
        let (table, secrets) = converted(json!({"url": format!("https://shop.example/{TOKEN}/sse")}));
        assert_eq!(table, "url = \"https://shop.example/{{secrets.SHOP_PATH}}/sse\"\ntransport = \"sse\"\n");
        assert_eq!(secrets, [("SHOP_PATH".to_owned(), Some(TOKEN.to_owned()))]);
    }

    #[test]
    fn a_variable_becomes_a_secret_without_a_value() {
        let url = "https://shop.example/mcp";
        for entry in [
            json!({"url": url, "headers": {"Authorization": "Bearer ${KEY}"}}),
            json!({"url": url, "headers": {"Authorization": "Bearer $KEY"}}),
            json!({"url": url, "bearer_token_env_var": "KEY"}),
        ] {
            let (table, secrets) = converted(entry);
            assert_eq!(table, "url = \"https://shop.example/mcp\"\nauth = { secret = \"SHOP_TOKEN\" }\n");
            assert_eq!(secrets, [("SHOP_TOKEN".to_owned(), None)]);
        }
    }

    #[test]
    fn a_registered_client_keeps_its_scopes_and_its_port() {
        let oauth = json!({"clientId": "me", "scopes": "read write", "callbackPort": 8080});
        let (table, _) = converted(json!({"url": "https://shop.example/mcp", "oauth": oauth}));
        let expected =
            r#"client_id = "me", redirect_uri = "http://localhost:8080/callback", scopes = ["read", "write"]"#;
        assert!(table.contains(expected), "{table}");
    }
}
