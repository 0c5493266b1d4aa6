//! DPAPI, which encrypts with a key that the system derives from the user's sign-in.

use std::{
    io,
    ptr::{null, null_mut},
};

use windows_sys::Win32::Security::Cryptography::{
    CRYPT_INTEGER_BLOB, CRYPTPROTECT_UI_FORBIDDEN, CryptProtectData, CryptUnprotectData,
};

use super::{LocalMemory, check};

pub(crate) fn protect(plain: &[u8]) -> io::Result<Vec<u8>> {
    // SAFETY: Both blobs are alive, and the other pointers may be null.
    transform(plain, |input, output| unsafe {
        CryptProtectData(input, null(), null(), null(), null(), CRYPTPROTECT_UI_FORBIDDEN, output)
    })
}

pub(crate) fn unprotect(sealed: &[u8]) -> io::Result<Vec<u8>> {
    // SAFETY: Both blobs are alive, and the other pointers may be null.
    transform(sealed, |input, output| unsafe {
        CryptUnprotectData(input, null_mut(), null(), null(), null(), CRYPTPROTECT_UI_FORBIDDEN, output)
    })
}

fn transform(bytes: &[u8], call: fn(&CRYPT_INTEGER_BLOB, &mut CRYPT_INTEGER_BLOB) -> i32) -> io::Result<Vec<u8>> {
    let length = bytes.len().try_into().map_err(io::Error::other)?;
    let input = CRYPT_INTEGER_BLOB { cbData: length, pbData: bytes.as_ptr().cast_mut() };
    let mut output = CRYPT_INTEGER_BLOB::default();
    check(call(&input, &mut output))?;
    let _memory = LocalMemory(output.pbData.cast());
    // SAFETY: The call has allocated that many bytes.
    Ok(unsafe { std::slice::from_raw_parts(output.pbData, output.cbData as usize) }.to_vec())
}
