//! Reads the files in which Claude, Cursor and VS Code keep their MCP servers.

use anyhow::{Context, bail, ensure};
use guichet_config::SourceFile;
use guichet_core::{
    names::SecretName,
    secret::redaction::{Redactions, is_credential},
    settings::upstream::NO_STDIO,
    text::visible,
};
use serde_json::Value;
use toml_edit::{Array, InlineTable, Table, value};

/// The clients begin a variable with this.
const VARIABLE_START: &str = "${";
const MIN_TOKEN_LENGTH: usize = 20;

/// One server of a client's file.
pub struct ClientEntry {
    pub name: String,
    pub(super) settings: Value,
}

/// A server as `guichet.toml` would declare it.
pub(super) struct Declaration {
    server: String,
    pub(super) table: Table,
    pub(super) secrets: Vec<FoundSecret>,
    /// Tells the operator what was left out or replaced.
    pub(super) remarks: Vec<String>,
}

pub(super) struct FoundSecret {
    pub(super) name: SecretName,
    /// There is no value where the file has a variable.
    pub(super) value: Option<String>,
}

struct RemoteEndpoint {
    url: String,
    headers: Vec<(String, String)>,
}

pub(super) fn list_entries(source: &SourceFile) -> anyhow::Result<Vec<ClientEntry>> {
    let root = source.parse_json()?.map(Value::from).unwrap_or_default();
    // Claude Code keeps a list for each folder too, and VS Code one in its settings.
    let projects = members(field(&root, "projects")).map(|(_, project)| project);
    let mut entries = Vec::new();
    for holder in [&root, field(&root, "mcp")].into_iter().chain(projects) {
        for key in ["mcpServers", "servers", "mcp.servers"] {
            for (name, settings) in members(field(holder, key)) {
                entries.push(ClientEntry { name: name.clone(), settings: settings.clone() });
            }
        }
    }
    ensure!(!entries.is_empty(), source.message_at(None, "There is no server under \"mcpServers\" or \"servers\"."));
    Ok(entries)
}

/// Turns a client's entry into the declaration of `server`, with a secret in place of each token.
pub(super) fn convert(server: &str, entry: &Value) -> anyhow::Result<Declaration> {
    ensure!(field(entry, "disabled") != true, "It is disabled.");
    let RemoteEndpoint { url, headers } = endpoint_of(entry)?;
    let (base, query) = url.split_once('?').unwrap_or((&url, ""));
    ensure!(!base.contains(VARIABLE_START), "Its address depends on a variable. Declare it with `guichet server add`.");
    let mut declaration =
        Declaration { server: server.to_owned(), table: Table::new(), secrets: Vec::new(), remarks: Vec::new() };
    let base = declaration.extract_path_secrets(base)?;
    let query = declaration.extract_query_secrets(query)?;
    declaration.table["url"] = value(if query.is_empty() { base.clone() } else { format!("{base}?{query}") });
    if uses_sse(entry, &base) {
        declaration.table["transport"] = value("sse");
    }
    declaration.add_headers(headers)?;
    if !field(entry, "headersHelper").is_null() {
        declaration.remarks.push("Its headersHelper is a program, and was left out.".to_owned());
    }
    if !declaration.table.contains_key("auth") {
        declaration.add_oauth(entry)?;
    }
    Ok(declaration)
}

/// Finds a field whatever the letter case of its key. A missing one is null.
fn field<'a>(object: &'a Value, key: &str) -> &'a Value {
    members(object).find(|(name, _)| name.eq_ignore_ascii_case(key)).map_or(&Value::Null, |(_, value)| value)
}

/// Anything but an object has no members.
fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned())
}

fn endpoint_of(entry: &Value) -> anyhow::Result<RemoteEndpoint> {
    let Some(url) = ["url", "serverUrl", "httpUrl"].into_iter().find_map(|key| field(entry, key).as_str()) else {
        ensure!(!field(entry, "command").is_null(), "It has no url.");
        return endpoint_of_mcp_remote(entry);
    };
    let headers = members(field(entry, "headers")).filter(|(_, value)| !value.is_null());
    let headers = headers.map(|(name, value)| (name.clone(), text_of(value))).collect();
    Ok(RemoteEndpoint { url: url.trim().to_owned(), headers })
}

/// `mcp-remote` is a program that only passes a client's messages on to an address. Any other program is refused.
fn endpoint_of_mcp_remote(entry: &Value) -> anyhow::Result<RemoteEndpoint> {
    let fill_variables = |word: &Value| {
        let variables = members(field(entry, "env"));
        variables.fold(text_of(word), |word, (name, value)| word.replace(&format!("${{{name}}}"), &text_of(value)))
    };
    let words = Vec::from_iter(field(entry, "args").as_array().into_iter().flatten().map(fill_variables));
    let mut from_program = words.iter().skip_while(|word| word.split('@').next() != Some("mcp-remote"));
    let Some(url) = from_program.find(|word| word.starts_with("http")) else { bail!(NO_STDIO) };
    let headers = words.windows(2).filter(|pair| pair[0] == "--header").filter_map(|pair| pair[1].split_once(':'));
    let headers = headers.map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned())).collect();
    Ok(RemoteEndpoint { url: url.clone(), headers })
}

fn uses_sse(entry: &Value, base_url: &str) -> bool {
    if field(entry, "args").as_array().is_some_and(|words| words.contains(&"sse-only".into())) {
        return true;
    }
    let kind = ["type", "transport"].into_iter().find_map(|key| field(entry, key).as_str()).map(str::to_lowercase);
    match kind.as_deref() {
        None | Some("stdio") => base_url.trim_end_matches('/').ends_with("/sse"),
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

fn placeholder(secret: &SecretName) -> String {
    format!("{{{{secrets.{secret}}}}}")
}

impl Declaration {
    /// Notes `text` as a secret that is named for the server and for `key`.
    fn add_secret(&mut self, key: &str, text: &str) -> anyhow::Result<SecretName> {
        let name = format!("{}_{key}", self.server).to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let name: SecretName = name.parse().context("Its name is too long")?;
        let value = if text.contains(VARIABLE_START) {
            self.remarks.push(format!("{name} stands for {}.", visible(text)));
            None
        } else {
            Some(text.to_owned())
        };
        self.secrets.push(FoundSecret { name: name.clone(), value });
        Ok(name)
    }

    fn extract_path_secrets(&mut self, base_url: &str) -> anyhow::Result<String> {
        let mut segments = Vec::from_iter(base_url.split('/').map(str::to_owned));
        // The scheme, an empty segment and the host come before the path.
        let tokens = segments.iter_mut().skip(3).filter(|segment| looks_random(segment) && !segment.contains('%'));
        for (index, token) in tokens.enumerate() {
            let key = if index == 0 { "path".to_owned() } else { format!("path_{}", index + 1) };
            *token = placeholder(&self.add_secret(&key, token)?);
        }
        Ok(segments.join("/"))
    }

    fn extract_query_secrets(&mut self, query: &str) -> anyhow::Result<String> {
        let mut pairs = Vec::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            pairs.push(match url::form_urlencoded::parse(pair.as_bytes()).next() {
                Some((key, text)) if is_secret(&key, &text) => {
                    format!("{key}={}", placeholder(&self.add_secret(&key, &text)?))
                }
                _ => pair.to_owned(),
            });
        }
        Ok(pairs.join("&"))
    }

    /// The first header that holds a token becomes the server's `auth`.
    fn add_headers(&mut self, headers: Vec<(String, String)>) -> anyhow::Result<()> {
        let mut other_headers = InlineTable::new();
        for (header, text) in headers {
            let (prefix, token) = split_token(&text);
            if !is_secret(&header, token) {
                other_headers.insert(&header, text.into());
                continue;
            }
            let is_authorization = header.eq_ignore_ascii_case("authorization");
            let key =
                if is_authorization { "token" } else { header.trim_start_matches(['x', 'X']).trim_start_matches('-') };
            let secret = self.add_secret(key, token)?;
            if self.table.contains_key("auth") {
                other_headers.insert(&header, format!("{prefix}{}", placeholder(&secret)).into());
                continue;
            }
            let mut auth = InlineTable::from_iter([("secret", secret.as_str())]);
            if !is_authorization || prefix != "Bearer " {
                auth.extend([("header", header), ("prefix", prefix)]);
            }
            self.table["auth"] = value(auth);
        }
        if !other_headers.is_empty() {
            self.table["headers"] = value(other_headers);
        }
        Ok(())
    }

    fn add_oauth(&mut self, entry: &Value) -> anyhow::Result<()> {
        let Some(id) = oauth_field(entry, &["clientId", "client_id"]).as_str() else { return Ok(()) };
        ensure!(!id.contains(VARIABLE_START), "Its client id is a variable. Declare it in guichet.toml.");
        let mut oauth = InlineTable::from_iter([("client_id", id)]);
        if let Some(secret) = oauth_field(entry, &["clientSecret", "client_secret"]).as_str() {
            oauth.insert("client_secret", self.add_secret("client_secret", secret)?.as_str().into());
        }
        if let Some(scopes) = oauth_field(entry, &["scopes"]).as_array() {
            oauth.insert("scopes", Array::from_iter(scopes.iter().filter_map(Value::as_str)).into());
        }
        self.table["auth"] = value(InlineTable::from_iter([("oauth", oauth)]));
        Ok(())
    }
}

/// Finds a setting under any of its `spellings`. Claude Code has `oauth.clientId`, and Cursor `auth.CLIENT_ID`.
fn oauth_field<'a>(entry: &'a Value, spellings: &[&str]) -> &'a Value {
    let holders = [field(entry, "oauth"), field(entry, "auth")];
    let mut candidates = holders.into_iter().flat_map(|holder| spellings.iter().map(move |key| field(holder, key)));
    candidates.find(|candidate| !candidate.is_null()).unwrap_or(&Value::Null)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const TOKEN: &str = "a1b2c3d4e5f6a7b8c9d0e1f2";

    fn converted(entry: Value) -> (String, Vec<(String, Option<String>)>) {
        let Declaration { table, secrets, .. } = convert("shop", &entry).unwrap();
        (table.to_string(), secrets.into_iter().map(|secret| (secret.name.to_string(), secret.value)).collect())
    }

    #[test]
    fn a_token_in_the_path_becomes_a_secret() {
        let (table, secrets) = converted(json!({"url": format!("https://shop.example/{TOKEN}/sse")}));
        assert_eq!(table, "url = \"https://shop.example/{{secrets.SHOP_PATH}}/sse\"\ntransport = \"sse\"\n");
        assert_eq!(secrets, [("SHOP_PATH".to_owned(), Some(TOKEN.to_owned()))]);
    }

    #[test]
    fn a_variable_becomes_a_secret_without_a_value() {
        let entry = json!({"url": "https://shop.example/mcp", "headers": {"Authorization": "Bearer ${KEY}"}});
        let (table, secrets) = converted(entry);
        assert_eq!(table, "url = \"https://shop.example/mcp\"\nauth = { secret = \"SHOP_TOKEN\" }\n");
        assert_eq!(secrets, [("SHOP_TOKEN".to_owned(), None)]);
    }
}
