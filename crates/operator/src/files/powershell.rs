//! `settings.json`, as the PowerShell server has it. Keys are in any letter case, and comments are allowed.

use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail, ensure};
use guichet_core::settings::powershell::{MAX_TIMEOUT_SECONDS, PowerShellSettings};
use jsonc_parser::{ParseOptions, ast::Value, common::Ranged, parse_to_ast};
use tracing::Level;

use super::source::{Source, unknown};

const KEYS: [&str; 8] = [
    "Port",
    "Host",
    "MaxConcurrentRequests",
    "TimeoutSeconds",
    "LogLevel",
    "AllowedPaths",
    "AllowedOrigins",
    "Security",
];
const SECURITY: [&str; 4] =
    ["EnableScriptValidation", "BlockDangerousCommands", "RestrictedCommands", "RequireApproval"];

#[derive(Default)]
pub struct File {
    pub settings: PowerShellSettings,
    pub requires_approval: bool,
    pub warnings: Vec<String>,
    /// These four are for `guichet powershell` alone.
    pub port: Option<u16>,
    pub host: Option<String>,
    pub log_level: Option<Level>,
    pub origins: Vec<String>,
}

/// One key's value.
struct Given<'a> {
    source: &'a Source,
    key: &'a str,
    value: &'a Value<'a>,
}

pub fn parse(source: &Source) -> anyhow::Result<File> {
    ensure!(source.exists, "{} does not exist.", source.path.display());
    let parsed = parse_to_ast(&source.text, &Default::default(), &ParseOptions::default());
    let root = parsed.map_err(|error| anyhow!(source.at(Some(error.range().start), format!("{}.", error.kind()))))?;
    let mut file = File::default();
    let value = &root.value.ok_or_else(|| anyhow!(source.at(None, "It is empty. For the defaults, write {}.")))?;
    file.read(&Given { source, key: "The file", value }, &KEYS)?;
    Ok(file)
}

impl File {
    fn read(&mut self, object: &Given<'_>, keys: &[&'static str]) -> anyhow::Result<()> {
        let source = object.source;
        let properties = &object.value.as_object().ok_or_else(|| object.wrong("an object"))?.properties;
        // Such keys stand in for comments.
        for property in properties.iter().filter(|it| !it.name.as_str().starts_with(['$', '_', '/'])) {
            let name = property.name.as_str();
            let Some(key) = keys.iter().find(|key| key.eq_ignore_ascii_case(name)) else {
                bail!(source.at(Some(property.start()), unknown("key", name, keys.iter().copied())));
            };
            if property.value.as_null_keyword().is_none() {
                self.take(&Given { source, key, value: &property.value })?;
            }
        }
        Ok(())
    }

    fn take(&mut self, given: &Given<'_>) -> anyhow::Result<()> {
        match given.key {
            "Port" => self.port = Some(given.number(0, u16::MAX.into())? as u16),
            "Host" => self.host = Some(given.text()?),
            "MaxConcurrentRequests" => self.settings.most_at_once = Some(given.number(1, 1000)?),
            "TimeoutSeconds" => {
                self.settings.timeout_seconds = Some(given.number(0, u32::MAX)?.clamp(1, MAX_TIMEOUT_SECONDS))
            }
            "LogLevel" => {
                let level = given.text()?.to_uppercase().replace("WARNING", "WARN").parse();
                self.log_level = Some(level.map_err(|_| given.wrong("DEBUG, INFO, WARNING or ERROR"))?);
            }
            "AllowedPaths" => {
                let paths = self.settings.allowed_paths.insert(Vec::new());
                for entry in given.list()? {
                    let text = entry.text()?;
                    match folder(&text, &given.source.path) {
                        Ok(path) => paths.push(path),
                        Err(why) => self.warnings.push(entry.at(format!("The path {text} is skipped: {why}."))),
                    }
                }
            }
            "AllowedOrigins" => {
                for entry in given.list()? {
                    let origin =
                        url::Url::parse(&entry.text()?).map(|url| url.origin()).ok().filter(url::Origin::is_tuple);
                    let origin =
                        origin.ok_or_else(|| entry.wrong("a list of origins such as \"https://app.example\""))?;
                    self.origins.push(origin.ascii_serialization());
                }
            }
            "EnableScriptValidation" => self.settings.validates = given.flag()?,
            "BlockDangerousCommands" => self.settings.blocks_dangerous = given.flag()?,
            "RequireApproval" => self.requires_approval = given.flag()?,
            "RestrictedCommands" => {
                let texts = given.list()?.iter().map(Given::text).collect::<Result<Vec<_>, _>>()?;
                self.settings.restricted_commands = texts.into_iter().filter(|text| !text.is_empty()).collect();
            }
            _ => self.read(given, &SECURITY)?,
        }
        Ok(())
    }
}

impl Given<'_> {
    fn at(&self, what: String) -> String {
        self.source.at(Some(self.value.start()), what)
    }

    fn wrong(&self, expected: &str) -> anyhow::Error {
        anyhow!(self.at(format!("{} must be {expected}.", self.key)))
    }

    /// PowerShell takes `"8090"` for a number, so quotes make no difference.
    fn plain(&self) -> Option<String> {
        match self.value {
            Value::StringLit(text) => Some(text.value.trim().to_owned()),
            Value::NumberLit(number) => Some(number.value.to_owned()),
            Value::BooleanLit(flag) => Some(flag.value.to_string()),
            _ => None,
        }
    }

    fn text(&self) -> anyhow::Result<String> {
        self.value.as_string_lit().and(self.plain()).ok_or_else(|| self.wrong("text in quotes"))
    }

    fn number(&self, least: u32, most: u32) -> anyhow::Result<u32> {
        let number = self.plain().and_then(|text| text.parse().ok()).filter(|number| (least..=most).contains(number));
        number.ok_or_else(|| self.wrong(&format!("a whole number from {least} to {most}")))
    }

    fn flag(&self) -> anyhow::Result<bool> {
        self.plain().and_then(|text| text.to_lowercase().parse().ok()).ok_or_else(|| self.wrong("true or false"))
    }

    /// `ConvertTo-Json` may write a list of one as that one.
    fn list(&self) -> anyhow::Result<Vec<Self>> {
        match self.value {
            Value::Array(list) => Ok(list.elements.iter().map(|value| Self { value, ..*self }).collect()),
            Value::StringLit(_) => Ok(vec![Self { ..*self }]),
            _ => Err(self.wrong("a list")),
        }
    }
}

/// A relative one starts at the file's folder.
fn folder(written: &str, file: &Path) -> Result<PathBuf, String> {
    if written.starts_with('\\') || written.as_bytes().get(1) == Some(&b':') {
        return Err("it is of another system".to_owned());
    }
    let mut path = String::new();
    let mut rest = written;
    while let Some((before, (name, after))) =
        rest.split_once('%').and_then(|(before, it)| Some((before, it.split_once('%')?)))
    {
        let value = std::env::var(name).ok().filter(|value| !value.is_empty());
        (path, rest) = (path + before + &value.ok_or(format!("the variable {name} is not set"))?, after);
    }
    match path + rest {
        path if path.is_empty() => Err("it is empty".to_owned()),
        path => Ok(file.with_file_name("").join(path)),
    }
}
