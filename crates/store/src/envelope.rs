//! Encrypts a value with a data key of its own, and encrypts that key with the master key.

use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305,
    aead::{Aead, Payload},
};

use crate::{
    database::{FromRow, SqlRow},
    error::StoreResult,
    master_key::MasterKey,
    random,
};

const NONCE_BYTES: usize = 24;

pub(crate) struct Envelope(XChaCha20Poly1305);

/// Holds the two parts that are stored. Each is a nonce followed by a ciphertext.
pub(crate) struct Sealed {
    pub(crate) key: Vec<u8>,
    pub(crate) value: Vec<u8>,
}

impl FromRow for Sealed {
    fn read(row: &mut SqlRow) -> StoreResult<Self> {
        Ok(Self { key: row.take()?, value: row.take()? })
    }
}

impl Envelope {
    pub(crate) fn new(key: &MasterKey) -> Self {
        Self(XChaCha20Poly1305::new(&key.derive("guichet vault").into()))
    }

    /// Encrypts `value`. The result opens only under the same `label`.
    pub(crate) fn seal(&self, value: &str, label: &[u8]) -> Sealed {
        let data_key = random::bytes::<32>();
        let data_cipher = XChaCha20Poly1305::new(&data_key.into());
        Sealed { key: encrypt(&self.0, &data_key, label), value: encrypt(&data_cipher, value.as_bytes(), label) }
    }

    /// Returns `None` if a part was changed, or was sealed under another label or another master key.
    pub(crate) fn open(&self, sealed: &Sealed, label: &[u8]) -> Option<String> {
        let data_key = decrypt(&self.0, &sealed.key, label)?;
        let data_cipher = XChaCha20Poly1305::new_from_slice(&data_key).ok()?;
        String::from_utf8(decrypt(&data_cipher, &sealed.value, label)?).ok()
    }
}

fn encrypt(cipher: &XChaCha20Poly1305, plaintext: &[u8], label: &[u8]) -> Vec<u8> {
    let nonce = random::bytes::<NONCE_BYTES>();
    let payload = Payload { msg: plaintext, aad: label };
    let ciphertext = cipher.encrypt(&nonce.into(), payload).expect("a short message can be sealed");
    [&nonce[..], &ciphertext].concat()
}

fn decrypt(cipher: &XChaCha20Poly1305, stored: &[u8], label: &[u8]) -> Option<Vec<u8>> {
    let (nonce, ciphertext) = stored.split_first_chunk::<NONCE_BYTES>()?;
    cipher.decrypt(&(*nonce).into(), Payload { msg: ciphertext, aad: label }).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn envelope(key_byte: u8) -> Envelope {
        Envelope(XChaCha20Poly1305::new(&[key_byte; 32].into()))
    }

    #[test]
    fn a_value_opens_only_under_its_label() {
        let sealed = envelope(1).seal("hunter2", b"label");
        assert_eq!(envelope(1).open(&sealed, b"label").as_deref(), Some("hunter2"));
        assert_eq!(envelope(1).open(&sealed, b"other"), None);
    }

    #[test]
    fn a_value_does_not_open_under_another_master_key() {
        let sealed = envelope(1).seal("hunter2", b"label");
        assert_eq!(envelope(2).open(&sealed, b"label"), None);
    }
}
