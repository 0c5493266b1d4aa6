//! One of the operator's files as text, and errors that point into it.

use std::{
    fmt::Display,
    fs::{self, File},
    io::{ErrorKind, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, ensure};
use guichet_core::text::spelling::nearest;
use serde::de::DeserializeOwned;
use toml_edit::DocumentMut;

const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Clone, PartialEq)]
pub struct Source {
    pub path: PathBuf,
    /// Empty if the file does not exist.
    pub text: String,
    pub exists: bool,
    /// Whether some bytes were not text, so that writing the text back would lose them.
    pub is_lossy: bool,
}

impl Source {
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

    /// `what`, after the file and the line that holds the byte at `offset`.
    pub fn at(&self, offset: Option<usize>, what: impl Display) -> String {
        let line = offset.map(|offset| self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1);
        format!("{}{}: {what}", self.path.display(), line.map(|line| format!(", line {line}")).unwrap_or_default())
    }

    pub fn toml<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        toml_edit::de::from_str(&self.text).map_err(|error| {
            // Serde writes "unknown field `a`, expected one of `b`, `c`".
            let mut names = error.message().split('`').skip(1).step_by(2);
            let what = match names.next() {
                Some(given) if error.message().starts_with("unknown field") => unknown("key", given, names),
                Some(given) if error.message().starts_with("unknown variant") => unknown("value", given, names),
                _ => plainly(error.message()),
            };
            anyhow!(self.at(error.span().map(|span| span.start), what))
        })
    }

    /// Replaces the file with what `change` makes of it, all at once. Edits by several commands take turns.
    pub fn edit(path: &Path, change: impl FnOnce(&Self) -> anyhow::Result<String>) -> anyhow::Result<()> {
        let failed = || format!("{} cannot be written", path.display());
        // A link is followed, so that it stays a link.
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let folder = real.parent().with_context(failed)?;
        let _turn = File::open(folder).and_then(|folder| folder.lock().map(|()| folder)).with_context(failed)?;
        let source = Self::read(path)?;
        let mut text = change(&source)?;
        if source.text.contains("\r\n") {
            text = text.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        if text == source.text {
            return Ok(());
        }
        ensure!(!source.is_lossy, "{} is not in UTF-8, and an edit would damage it. Save it as UTF-8.", path.display());
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(text.as_bytes())?;
            fs::metadata(&real).map_or(Ok(()), |old| file.as_file().set_permissions(old.permissions()))?;
            file.as_file().sync_all()?;
            std::io::Result::Ok(file)
        };
        let written = write().with_context(failed)?;
        // An editor takes no turn.
        ensure!(
            Self::read(path)? == source,
            "{} was changed meanwhile, and is left as it is. Try again.",
            path.display()
        );
        written.persist(&real).map(drop).with_context(failed)
    }

    /// The file as a document to edit. Comments that stand alone in it stay at its top.
    pub fn toml_document(&self) -> anyhow::Result<(String, DocumentMut)> {
        let mut document: DocumentMut = self.text.parse()?;
        if !document.is_empty() || self.text.is_empty() {
            return Ok((String::new(), document));
        }
        document.set_trailing("");
        Ok((format!("{}\n\n", self.text.trim_end()), document))
    }
}

pub fn unknown<'a>(what: &str, given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let near = nearest(given, known).map(|near| format!(" Did you mean \"{near}\"?"));
    format!("\"{given}\" is not a known {what}.{}", near.unwrap_or_default())
}

/// Serde names Rust's types, which mean nothing to whoever wrote the file.
fn plainly(message: &str) -> String {
    let (found, expected) = message.trim_end().rsplit_once(", expected ").unwrap_or((message.trim_end(), ""));
    let expected = match expected {
        "" => return format!("{}.", found.trim_end_matches('.')),
        "u32" => "a whole number, 0 or more",
        "a nonzero u32" => "a whole number, 1 or more",
        "a sequence" => "a list",
        "a boolean" => "true or false",
        table if table == "a map" || table.starts_with("struct ") => "a table",
        other => other,
    };
    format!("{found}, expected {expected}.")
}
