//! Seals a stream of any length with XChaCha20-Poly1305, in chunks, so that it is never held whole.

use std::io::{self, Cursor, Read, Write};

use aead_stream::{DecryptorBE32, EncryptorBE32};
use chacha20poly1305::{XChaCha20Poly1305, aead::Payload};
use guichet_store::{master_key::MasterKey, random};

const NONCE_BYTES: usize = 19;
/// Every chunk but the last has this many bytes, and the last has fewer.
const CHUNK_BYTES: usize = 1 << 16;
const TAG_BYTES: usize = 16;

/// The key under which profiles are sealed.
#[derive(Clone)]
pub struct ProfileKey(pub(super) [u8; 32]);

impl ProfileKey {
    pub fn new(master_key: &MasterKey) -> Self {
        Self(master_key.derive("guichet browser profiles"))
    }
}

pub(super) struct SealingWriter<W> {
    output: W,
    encryptor: EncryptorBE32<XChaCha20Poly1305>,
    label: &'static [u8],
    chunk: Vec<u8>,
}

impl<W: Write> SealingWriter<W> {
    /// The stream opens only under the same `label`.
    pub(super) fn new(key: &ProfileKey, label: &'static [u8], mut output: W) -> io::Result<Self> {
        let nonce = random::bytes::<NONCE_BYTES>();
        output.write_all(&nonce)?;
        Ok(Self { output, encryptor: EncryptorBE32::new(&key.0.into(), &nonce.into()), label, chunk: Vec::new() })
    }

    pub(super) fn finish(mut self) -> io::Result<W> {
        let sealed = self.encryptor.encrypt_last(Payload { msg: &self.chunk, aad: self.label });
        self.output.write_all(&sealed.map_err(|_| io::ErrorKind::FileTooLarge)?)?;
        Ok(self.output)
    }
}

impl<W: Write> Write for SealingWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(CHUNK_BYTES - self.chunk.len());
        self.chunk.extend(&bytes[..taken]);
        if self.chunk.len() == CHUNK_BYTES {
            let sealed = self.encryptor.encrypt_next(Payload { msg: &self.chunk, aad: self.label });
            self.output.write_all(&sealed.map_err(|_| io::ErrorKind::FileTooLarge)?)?;
            self.chunk.clear();
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}

/// Reading fails with `InvalidData` on a stream that was changed, cut short or sealed under another key.
pub(super) struct OpeningReader<R> {
    input: R,
    /// The last chunk uses the decryptor up.
    decryptor: Option<DecryptorBE32<XChaCha20Poly1305>>,
    label: &'static [u8],
    chunk: Cursor<Vec<u8>>,
}

impl<R: Read> OpeningReader<R> {
    pub(super) fn new(key: &ProfileKey, label: &'static [u8], mut input: R) -> io::Result<Self> {
        let mut nonce = [0; NONCE_BYTES];
        input.read_exact(&mut nonce).map_err(|_| io::ErrorKind::InvalidData)?;
        let decryptor = Some(DecryptorBE32::new(&key.0.into(), &nonce.into()));
        Ok(Self { input, decryptor, label, chunk: Cursor::default() })
    }

    fn open_next_chunk(&mut self) -> io::Result<()> {
        let mut sealed = Vec::new();
        self.input.by_ref().take((CHUNK_BYTES + TAG_BYTES) as u64).read_to_end(&mut sealed)?;
        let payload = Payload { msg: &sealed, aad: self.label };
        let opened = if sealed.len() == CHUNK_BYTES + TAG_BYTES {
            self.decryptor.as_mut().and_then(|decryptor| decryptor.decrypt_next(payload).ok())
        } else {
            self.decryptor.take().and_then(|decryptor| decryptor.decrypt_last(payload).ok())
        };
        self.chunk = Cursor::new(opened.ok_or(io::ErrorKind::InvalidData)?);
        Ok(())
    }
}

impl<R: Read> Read for OpeningReader<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64 && self.decryptor.is_some() {
            self.open_next_chunk()?;
        }
        self.chunk.read(into)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: ProfileKey = ProfileKey([7; 32]);

    fn seal(plain: &[u8]) -> Vec<u8> {
        let mut writer = SealingWriter::new(&KEY, b"a", Vec::new()).unwrap();
        writer.write_all(plain).unwrap();
        writer.finish().unwrap()
    }

    fn open(key: &ProfileKey, label: &'static [u8], sealed: &[u8]) -> Option<Vec<u8>> {
        let mut plain = Vec::new();
        OpeningReader::new(key, label, sealed).ok()?.read_to_end(&mut plain).ok()?;
        Some(plain)
    }

    #[test]
    fn a_stream_opens_as_it_was_sealed_at_each_edge_of_a_chunk() {
        for length in [0, 1, CHUNK_BYTES - 1, CHUNK_BYTES, CHUNK_BYTES + 1, 2 * CHUNK_BYTES] {
            let plain = Vec::from_iter((0..length).map(|place| place as u8));
            assert_eq!(open(&KEY, b"a", &seal(&plain)), Some(plain));
        }
    }

    #[test]
    fn a_stream_that_is_cut_short_or_has_another_key_or_label_does_not_open() {
        let sealed = seal(&[1; CHUNK_BYTES + 1]);
        assert_eq!(open(&KEY, b"a", &sealed[..NONCE_BYTES + CHUNK_BYTES + TAG_BYTES]), None);
        assert_eq!(open(&ProfileKey([8; 32]), b"a", &sealed), None);
        assert_eq!(open(&KEY, b"b", &sealed), None);
    }
}
