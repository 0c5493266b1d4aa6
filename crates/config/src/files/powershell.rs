//! Reads the `settings.json` of the PowerShell server. Keys are in any letter case, and comments are allowed.

use std::{
    ops::RangeInclusive,
    path::{Path, PathBuf},
};

use anyhow::ensure;
use guichet_core::settings::powershell::{MAX_TIMEOUT_SECONDS, PowerShellSettings};
use guichet_os::system::HAS_DRIVES;
use jsonc_parser::{ast::Value, common::Ranged};
use tracing::Level;
use url::Url;

use crate::source::{SourceFile, unknown_name};

const TOP_LEVEL_KEYS: [&str; 8] = [
    "Port",
    "Host",
    "MaxConcurrentRequests",
    "TimeoutSeconds",
    "LogLevel",
    "AllowedPaths",
    "AllowedOrigins",
    "Security",
];
const SECURITY_KEYS: [&str; 4] =
    ["EnableScriptValidation", "BlockDangerousCommands", "RestrictedCommands", "RequireApproval"];
/// A key that begins with one of these stands in for a comment.
const COMMENT_MARKS: [char; 3] = ['$', '_', '/'];
const MAX_CONCURRENT_REQUESTS: u32 = 1000;

#[derive(Default)]
pub struct PowerShellFile {
    pub settings: PowerShellSettings,
    pub requires_approval: bool,
    pub warnings: Vec<String>,
    /// Only `guichet powershell` uses this field and those after it.
    pub port: Option<u16>,
    pub host: Option<String>,
    pub log_level: Option<Level>,
    pub origins: Vec<String>,
}

/// One key of the file, with its value.
#[derive(Clone, Copy)]
struct Setting<'a> {
    source: &'a SourceFile,
    key: &'a str,
    value: &'a Value<'a>,
}

pub fn parse(source: &SourceFile) -> anyhow::Result<PowerShellFile> {
    ensure!(source.exists, "{} does not exist.", source.path.display());
    let root = source.parse_json()?.ok_or_else(|| source.error_at(None, "It is empty. For the defaults, write {}."))?;
    let mut file = PowerShellFile::default();
    file.read_object(Setting { source, key: "The file", value: &root }, &TOP_LEVEL_KEYS)?;
    Ok(file)
}

impl PowerShellFile {
    fn read_object(&mut self, object: Setting<'_>, keys: &[&'static str]) -> anyhow::Result<()> {
        let source = object.source;
        for property in &object.value.as_object().ok_or_else(|| object.must_be("an object"))?.properties {
            let name = property.name.as_str();
            if name.starts_with(COMMENT_MARKS) {
                continue;
            }
            let Some(key) = keys.iter().find(|key| key.eq_ignore_ascii_case(name)) else {
                return Err(source.error_at(Some(property.start()), unknown_name("key", name, keys.iter().copied())));
            };
            if property.value.as_null_keyword().is_none() {
                self.read_setting(Setting { source, key, value: &property.value })?;
            }
        }
        Ok(())
    }

    fn read_setting(&mut self, setting: Setting<'_>) -> anyhow::Result<()> {
        match setting.key {
            "Port" => self.port = Some(setting.number(0..=u16::MAX.into())? as u16),
            "Host" => self.host = Some(setting.text()?),
            "MaxConcurrentRequests" => {
                self.settings.max_concurrent = Some(setting.number(1..=MAX_CONCURRENT_REQUESTS)?)
            }
            "TimeoutSeconds" => {
                self.settings.timeout_seconds = Some(setting.number(0..=u32::MAX)?.clamp(1, MAX_TIMEOUT_SECONDS));
            }
            "LogLevel" => {
                let level = setting.text()?.to_uppercase().replace("WARNING", "WARN").parse();
                self.log_level = Some(level.map_err(|_| setting.must_be("DEBUG, INFO, WARNING or ERROR"))?);
            }
            "AllowedPaths" => self.read_allowed_paths(setting)?,
            "AllowedOrigins" => {
                for entry in setting.list()? {
                    self.origins.push(entry.origin()?);
                }
            }
            "EnableScriptValidation" => self.settings.validates = setting.flag()?,
            "BlockDangerousCommands" => self.settings.blocks_dangerous = setting.flag()?,
            "RequireApproval" => self.requires_approval = setting.flag()?,
            "RestrictedCommands" => {
                let commands = setting.list()?.into_iter().map(Setting::text).collect::<Result<Vec<_>, _>>()?;
                self.settings.restricted_commands = commands.into_iter().filter(|text| !text.is_empty()).collect();
            }
            _ => self.read_object(setting, &SECURITY_KEYS)?,
        }
        Ok(())
    }

    fn read_allowed_paths(&mut self, setting: Setting<'_>) -> anyhow::Result<()> {
        let mut paths = Vec::new();
        for entry in setting.list()? {
            let text = entry.text()?;
            match resolve_path(&text, &setting.source.path) {
                Ok(path) => paths.push(path),
                Err(reason) => {
                    let warning = format!("The path {text} is skipped: {reason}.");
                    self.warnings.push(entry.source.message_at(Some(entry.value.start()), warning));
                }
            }
        }
        self.settings.allowed_paths = Some(paths);
        Ok(())
    }
}

impl Setting<'_> {
    fn must_be(self, expected: &str) -> anyhow::Error {
        self.source.error_at(Some(self.value.start()), format!("{} must be {expected}.", self.key))
    }

    /// PowerShell takes `"8090"` for a number, so quotes make no difference.
    fn unquoted(self) -> Option<String> {
        match self.value {
            Value::StringLit(text) => Some(text.value.trim().to_owned()),
            Value::NumberLit(number) => Some(number.value.to_owned()),
            Value::BooleanLit(flag) => Some(flag.value.to_string()),
            _ => None,
        }
    }

    fn text(self) -> anyhow::Result<String> {
        let text = self.value.as_string_lit().ok_or_else(|| self.must_be("text in quotes"))?;
        Ok(text.value.trim().to_owned())
    }

    fn number(self, range: RangeInclusive<u32>) -> anyhow::Result<u32> {
        match self.unquoted().map(|text| text.parse()) {
            Some(Ok(number)) if range.contains(&number) => Ok(number),
            _ => Err(self.must_be(&format!("a whole number from {} to {}", range.start(), range.end()))),
        }
    }

    fn flag(self) -> anyhow::Result<bool> {
        self.unquoted().and_then(|text| text.to_lowercase().parse().ok()).ok_or_else(|| self.must_be("true or false"))
    }

    fn origin(self) -> anyhow::Result<String> {
        match Url::parse(&self.text()?).map(|url| url.origin()) {
            Ok(origin) if origin.is_tuple() => Ok(origin.ascii_serialization()),
            _ => Err(self.must_be("a list of origins such as \"https://app.example\"")),
        }
    }

    /// `ConvertTo-Json` may write a list that has one entry as that entry.
    fn list(self) -> anyhow::Result<Vec<Self>> {
        match self.value {
            Value::Array(list) => Ok(list.elements.iter().map(|value| Self { value, ..self }).collect()),
            Value::StringLit(_) => Ok(vec![self]),
            _ => Err(self.must_be("a list")),
        }
    }
}

/// Fills in each `%VARIABLE%`. A relative path starts at the folder of `file`.
fn resolve_path(written: &str, file: &Path) -> Result<PathBuf, String> {
    let is_of_windows = written.starts_with('\\') || written.as_bytes().get(1) == Some(&b':');
    if is_of_windows && !HAS_DRIVES {
        return Err("it is of another system".to_owned());
    }
    let mut path = String::new();
    let mut rest = written;
    while let Some((before, from_name)) = rest.split_once('%')
        && let Some((name, after)) = from_name.split_once('%')
    {
        let value = std::env::var(name).unwrap_or_default();
        if value.is_empty() {
            return Err(format!("the variable {name} is not set"));
        }
        path += before;
        path += &value;
        rest = after;
    }
    path += rest;
    if path.is_empty() {
        return Err("it is empty".to_owned());
    }
    Ok(file.with_file_name("").join(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(written: &str) -> Result<PathBuf, String> {
        resolve_path(written, Path::new("/srv/shop/settings.json"))
    }

    #[test]
    fn a_relative_path_starts_at_the_folder_of_the_file() {
        assert_eq!(resolve("reports/100%"), Ok("/srv/shop/reports/100%".into()));
    }

    #[test]
    fn a_path_that_cannot_be_used_gives_the_reason() {
        assert_eq!(resolve(r"C:\Temp"), Err("it is of another system".to_owned()));
        assert_eq!(resolve("%GUICHET_NEVER_SET%/a"), Err("the variable GUICHET_NEVER_SET is not set".to_owned()));
    }
}
