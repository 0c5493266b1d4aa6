//! One of the operator's files as text, and errors that point at a line of it.

mod toml;

use std::{
    fmt::Display,
    fs::File,
    io::{ErrorKind, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, ensure};
use guichet_core::text::spelling::nearest;
use jsonc_parser::{CollectOptions, ParseOptions, ast, parse_to_ast};
use serde::de::DeserializeOwned;

const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Clone, PartialEq)]
pub struct SourceFile {
    pub path: PathBuf,
    /// The text is empty if the file does not exist.
    pub text: String,
    pub exists: bool,
    /// Whether some bytes were not text, so that writing the text back would lose them.
    pub is_lossy: bool,
}

/// What was read from a file, with a warning for each part of the file that has no effect.
pub struct WithWarnings<T> {
    pub value: T,
    pub warnings: Vec<String>,
}

impl SourceFile {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let mut bytes = Vec::new();
        let exists = match File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)) {
            Ok(_) => true,
            Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => false,
            Err(error) => return Err(error).with_context(|| format!("{} cannot be read", path.display())),
        };
        ensure!(
            bytes.len() as u64 <= MAX_FILE_BYTES,
            "{} is larger than the limit of {} MiB.",
            path.display(),
            MAX_FILE_BYTES >> 20
        );
        let (text, _, is_lossy) = encoding_rs::UTF_8.decode(&bytes);
        Ok(Self { path: path.to_owned(), text: text.into_owned(), exists, is_lossy })
    }

    /// Puts the file's path before `message`, and the number of the line that holds the byte at `offset`.
    pub fn message_at(&self, offset: Option<usize>, message: impl Display) -> String {
        let path = self.path.display();
        let Some(offset) = offset else { return format!("{path}: {message}") };
        let line = self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
        format!("{path}, line {line}: {message}")
    }

    pub fn error_at(&self, offset: Option<usize>, message: impl Display) -> anyhow::Error {
        anyhow!(self.message_at(offset, message))
    }

    pub fn parse_toml<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        toml::from_str(&self.text).map_err(|error| self.error_at(error.offset, error.message))
    }

    /// Parses JSON that may have comments and trailing commas. An empty file gives `None`.
    pub fn parse_json(&self) -> anyhow::Result<Option<ast::Value<'_>>> {
        match parse_to_ast(&self.text, &CollectOptions::default(), &ParseOptions::default()) {
            Ok(parsed) => Ok(parsed.value),
            Err(error) => Err(self.error_at(Some(error.range().start), format!("{}.", error.kind()))),
        }
    }
}

/// Says that `given` is not a known `kind` of thing, and suggests the nearest of the `known` names.
pub fn unknown_name<'a>(kind: &str, given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let suggestion = nearest(given, known).map(|name| format!(" Did you mean \"{name}\"?"));
    format!("\"{given}\" is not a known {kind}.{}", suggestion.unwrap_or_default())
}
