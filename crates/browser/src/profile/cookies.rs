//! A profile's `cookies.json`. Chromium writes its own file twice a minute, and leaves out the cookies that have no
//! expiry, as most logins' do.

use std::{
    fs,
    io::{self, ErrorKind, Read, Write},
    path::Path,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use super::cipher::{OpeningReader, ProfileKey, SealingWriter};

const FILE: &str = "cookies.json";
const FORMAT: u32 = 2;
const LABEL: &[u8] = b"cookies";

#[derive(Deserialize)]
struct CookieFile {
    format: u32,
    /// In format 1.
    cookies: Option<Vec<Value>>,
    /// In format 2: the same list, sealed, in base64.
    sealed: Option<String>,
}

fn read_file(profile: &Path) -> io::Result<Option<CookieFile>> {
    match fs::read(profile.join(FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => Ok(Some(serde_json::from_slice(&bytes?).map_err(|_| ErrorKind::InvalidData)?)),
    }
}

/// `None` if there is no file yet.
pub(super) fn read(profile: &Path, key: &ProfileKey) -> io::Result<Option<Vec<Value>>> {
    let sealed = match read_file(profile)? {
        None => return Ok(None),
        Some(CookieFile { format: FORMAT, sealed: Some(sealed), .. }) => sealed,
        Some(_) => return Err(ErrorKind::InvalidData.into()),
    };
    let sealed = BASE64_STANDARD.decode(sealed).map_err(|_| ErrorKind::InvalidData)?;
    let mut json = Vec::new();
    OpeningReader::new(key, LABEL, &sealed[..])?.read_to_end(&mut json)?;
    Ok(Some(serde_json::from_slice(&json)?))
}

pub(super) fn write(profile: &Path, key: &ProfileKey, cookies: &[Value]) -> io::Result<()> {
    let mut writer = SealingWriter::new(key, LABEL, Vec::new())?;
    serde_json::to_writer(&mut writer, cookies)?;
    let file = json!({"format": FORMAT, "sealed": BASE64_STANDARD.encode(writer.finish()?)});
    let mut staged = tempfile::NamedTempFile::new_in(profile)?;
    staged.write_all(file.to_string().as_bytes())?;
    staged.as_file().sync_data()?;
    Ok(staged.persist(profile.join(FILE)).map(drop)?)
}

/// The cookies of a file in format 1, which held them in clear.
pub(super) fn read_unsealed(profile: &Path) -> Option<Vec<Value>> {
    read_file(profile).ok().flatten().filter(|file| file.format == 1)?.cookies
}
