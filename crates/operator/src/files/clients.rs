//! The files in which Claude, Cursor and VS Code keep their MCP servers.

use anyhow::{Context, anyhow, bail, ensure};
use guichet_core::{
    names::SecretName,
    secret::redaction::{Redactions, is_credential},
    settings::upstream::NO_STDIO,
    text::visible,
};
use jsonc_parser::{ParseOptions, parse_to_ast};
use serde_json::Value;
use toml_edit::{Array, InlineTable, Table, value};

use super::Source;

/// A server as `guichet.toml` would declare it.
pub struct Remote {
    pub table: Table,
    /// Without a value where the file has a variable.
    pub secrets: Vec<(SecretName, Option<String>)>,
    pub remarks: Vec<String>,
}

/// Whatever the letter case of `key`.
fn field<'a>(object: &'a Value, key: &str) -> &'a Value {
    let found = object.as_object().into_iter().flatten().find(|(name, _)| name.eq_ignore_ascii_case(key));
    found.map_or(&Value::Null, |(_, value)| value)
}

pub fn servers_in(source: &Source) -> anyhow::Result<Vec<(String, Value)>> {
    let parsed = parse_to_ast(&source.text, &Default::default(), &ParseOptions::default());
    let root = parsed.map_err(|error| anyhow!(source.at(Some(error.range().start), format!("{}.", error.kind()))))?;
    let root = root.value.map(Value::from).unwrap_or_default();
    // Claude Code keeps a list for each folder too, and VS Code one in its settings.
    let projects = field(&root, "projects").as_object().into_iter().flatten().map(|(_, project)| project);
    let holders = [&root, field(&root, "mcp")].into_iter().chain(projects);
    let lists = holders.flat_map(|holder| ["mcpServers", "servers", "mcp.servers"].map(|key| field(holder, key)));
    let entries =
        Vec::from_iter(lists.filter_map(Value::as_object).flatten().map(|(name, entry)| (name.clone(), entry.clone())));
    ensure!(!entries.is_empty(), source.at(None, "There is no server under \"mcpServers\" or \"servers\"."));
    Ok(entries)
}

pub fn remote(name: &str, entry: &Value) -> anyhow::Result<Remote> {
    ensure!(field(entry, "disabled") != true, "It is disabled.");
    let (url, headers) = address_of(entry)?;
    let mut remote = Remote { table: Table::new(), secrets: Vec::new(), remarks: Vec::new() };
    let (base, query) = url.split_once('?').unwrap_or((&url, ""));
    ensure!(!base.contains("${"), "Its address depends on a variable. Declare it with `guichet server add`.");
    let mut steps = Vec::from_iter(base.split('/').map(str::to_owned));
    for (number, step) in steps.iter_mut().skip(3).filter(|step| looks_random(step) && !step.contains('%')).enumerate()
    {
        let key = if number == 0 { "path".to_owned() } else { format!("path_{}", number + 1) };
        *step = format!("{{{{secrets.{}}}}}", remote.keep(name, &key, step)?);
    }
    let base = steps.join("/");
    let mut pairs = Vec::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        pairs.push(match url::form_urlencoded::parse(pair.as_bytes()).next() {
            Some((key, text)) if is_secret(&key, &text) => {
                format!("{key}={{{{secrets.{}}}}}", remote.keep(name, &key, &text)?)
            }
            _ => pair.to_owned(),
        });
    }
    remote.table["url"] = value(if pairs.is_empty() { base.clone() } else { format!("{base}?{}", pairs.join("&")) });
    let kind = ["type", "transport"].into_iter().find_map(|key| field(entry, key).as_str()).map(str::to_lowercase);
    let is_bridged_to_sse = field(entry, "args").as_array().is_some_and(|words| words.contains(&"sse-only".into()));
    let kind = kind.filter(|kind| kind != "stdio");
    if is_bridged_to_sse || kind.map_or(base.trim_end_matches('/').ends_with("/sse"), |kind| kind == "sse") {
        remote.table["transport"] = value("sse");
    }
    remote.add_headers(name, headers)?;
    remote.add_oauth(name, entry)?;
    Ok(remote)
}

/// `mcp-remote` is a program that only passes a client's messages on to an address.
fn address_of(entry: &Value) -> anyhow::Result<(String, Vec<(String, String)>)> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned());
    if let Some(url) = ["url", "serverUrl", "httpUrl"].into_iter().find_map(|key| field(entry, key).as_str()) {
        let headers = field(entry, "headers").as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        return Ok((url.trim().to_owned(), headers.map(|(name, value)| (name.clone(), text(value))).collect()));
    }
    ensure!(!field(entry, "command").is_null(), "It has no url.");
    let with_variables = |word: &Value| {
        let variables = field(entry, "env").as_object().into_iter().flatten();
        variables.fold(text(word), |word, (name, value)| word.replace(&format!("${{{name}}}"), &text(value)))
    };
    let words = Vec::from_iter(field(entry, "args").as_array().into_iter().flatten().map(with_variables));
    let mut after = words.iter().skip_while(|word| word.split('@').next() != Some("mcp-remote"));
    let Some(url) = after.find(|word| word.starts_with("http")) else { bail!(NO_STDIO) };
    let headers = words.windows(2).filter(|pair| pair[0] == "--header").filter_map(|pair| pair[1].split_once(':'));
    Ok((url.clone(), headers.map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned())).collect()))
}

/// A long word may be a token, whatever its name, and is better in the vault than in a file.
fn looks_random(text: &str) -> bool {
    let is_prose =
        text.contains(',') || text.contains('/') && text.contains('.') || text.matches(' ').count() * 12 > text.len();
    text.len() >= 20 && !is_prose && text.contains(|c: char| c.is_ascii_digit())
}

fn is_secret(key: &str, text: &str) -> bool {
    text.contains("${") || looks_random(text) || is_credential(key) && Redactions::can_mask(text)
}

impl Remote {
    fn keep(&mut self, server: &str, key: &str, text: &str) -> anyhow::Result<SecretName> {
        let name = format!("{server}_{key}").to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let name: SecretName = name.parse().context("Its name is too long")?;
        if text.contains("${") {
            self.remarks.push(format!("{name} stands for {}.", visible(text)));
        }
        self.secrets.push((name.clone(), (!text.contains("${")).then(|| text.to_owned())));
        Ok(name)
    }

    fn add_headers(&mut self, server: &str, headers: Vec<(String, String)>) -> anyhow::Result<()> {
        let mut others = InlineTable::new();
        for (header, text) in headers {
            let is_authorization = header.eq_ignore_ascii_case("authorization");
            let scheme = text.split_once(' ').filter(|(scheme, _)| scheme.chars().all(char::is_alphabetic));
            let (prefix, token) =
                scheme.map_or((String::new(), &*text), |(scheme, token)| (format!("{scheme} "), token.trim()));
            let (prefix, token) = match text.find("${") {
                Some(variable) => (text[..variable].to_owned(), &text[variable..]),
                None => (prefix, token),
            };
            if !is_secret(&header, token) {
                others.insert(&header, text.into());
                continue;
            }
            let secret = self.keep(
                server,
                if is_authorization { "token" } else { header.trim_start_matches(['x', 'X']).trim_start_matches('-') },
                token,
            )?;
            if self.table.contains_key("auth") {
                others.insert(&header, format!("{prefix}{{{{secrets.{secret}}}}}").into());
                continue;
            }
            let mut auth = InlineTable::from_iter([("secret", secret.as_str())]);
            if !is_authorization || prefix != "Bearer " {
                auth.extend([("header", header), ("prefix", prefix)]);
            }
            self.table["auth"] = value(auth);
        }
        if !others.is_empty() {
            self.table["headers"] = value(others);
        }
        Ok(())
    }

    /// Claude Code has `oauth.clientId`, and Cursor `auth.CLIENT_ID`.
    fn add_oauth(&mut self, server: &str, entry: &Value) -> anyhow::Result<()> {
        let given = |keys: &[&str]| {
            let places = ["oauth", "auth"]
                .into_iter()
                .flat_map(|holder| keys.iter().map(move |key| field(field(entry, holder), key)));
            places.into_iter().find(|found| !found.is_null())
        };
        if !field(entry, "headersHelper").is_null() {
            self.remarks.push("Its headersHelper is a program, and was left out.".to_owned());
        }
        let Some(id) =
            given(&["clientId", "client_id"]).and_then(Value::as_str).filter(|_| !self.table.contains_key("auth"))
        else {
            return Ok(());
        };
        ensure!(!id.contains("${"), "Its client id is a variable. Declare it in guichet.toml.");
        let mut oauth = InlineTable::from_iter([("client_id", id)]);
        if let Some(secret) = given(&["clientSecret", "client_secret"]).and_then(Value::as_str) {
            oauth.insert("client_secret", self.keep(server, "client_secret", secret)?.as_str().into());
        }
        if let Some(scopes) = given(&["scopes"]).and_then(Value::as_array) {
            oauth.insert("scopes", Array::from_iter(scopes.iter().filter_map(Value::as_str)).into());
        }
        self.table["auth"] = value(InlineTable::from_iter([("oauth", oauth)]));
        Ok(())
    }
}
