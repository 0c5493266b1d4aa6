//! A profile's `cookies.json`. Chromium writes its own file twice a minute, and leaves out the cookies that have no
//! expiry, as most logins' do.

use std::{
    fs,
    io::{self, ErrorKind, Read, Write},
    path::Path,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::json;

use super::cipher::{OpeningReader, ProfileKey, SealingWriter};
use crate::cdp::storage::OpaqueCookie;

const FILE: &str = "cookies.json";
const FORMAT: u32 = 2;
const LABEL: &[u8] = b"cookies";

#[derive(Deserialize)]
struct CookieFile {
    format: u32,
    /// Format 1 has the list in clear.
    cookies: Option<Vec<OpaqueCookie>>,
    /// Format 2 has the same list sealed, in base64.
    sealed: Option<String>,
}

fn read_file(profile: &Path) -> io::Result<Option<CookieFile>> {
    match fs::read(profile.join(FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => Ok(Some(serde_json::from_slice(&bytes?).map_err(|_| ErrorKind::InvalidData)?)),
    }
}

/// Returns `None` if there is no file yet.
pub(super) fn read(profile: &Path, key: &ProfileKey) -> io::Result<Option<Vec<OpaqueCookie>>> {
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

pub(super) fn write(profile: &Path, key: &ProfileKey, cookies: &[OpaqueCookie]) -> io::Result<()> {
    let mut writer = SealingWriter::new(key, LABEL, Vec::new())?;
    serde_json::to_writer(&mut writer, cookies)?;
    let file = json!({"format": FORMAT, "sealed": BASE64_STANDARD.encode(writer.finish()?)});
    let mut staged = tempfile::NamedTempFile::new_in(profile)?;
    staged.write_all(file.to_string().as_bytes())?;
    staged.as_file().sync_data()?;
    guichet_os::fs::persist(staged, &profile.join(FILE))?;
    Ok(())
}

/// Returns the cookies of a file in format 1, which held them in clear. [`read`] reports a file that is damaged.
pub(super) fn read_unsealed(profile: &Path) -> Option<Vec<OpaqueCookie>> {
    match read_file(profile) {
        Ok(Some(CookieFile { format: 1, cookies, .. })) => cookies,
        Ok(_) | Err(_) => None,
    }
}
