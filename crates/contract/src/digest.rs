//! Content hashes, which tell whether options, rules or files have changed.
//!
//! Digests are stored, so the same content must give the same digest in every release.

use std::io;

use serde::{Deserialize, Serialize};

/// A digest keeps this many hexadecimal digits of a BLAKE3 hash, which is 128 bits.
const HEX_DIGITS: usize = 32;

/// A hash of some content. Equal digests mean equal content.
///
/// The default is the empty digest, which no content has.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(String);

impl Digest {
    /// Hashes a sequence of parts. Their boundaries count, so `["ab"]` differs from `["a", "b"]`.
    pub fn from_parts(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut digester = Digester::default();
        for part in parts {
            let bytes = part.as_ref();
            digester.update(&(bytes.len() as u64).to_le_bytes());
            digester.update(bytes);
        }
        digester.finish()
    }

    /// Returns the digest in hexadecimal.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Computes the [`Digest`] of a stream of bytes, which may be written to it with [`io::Write`].
#[derive(Debug, Default)]
pub struct Digester(blake3::Hasher);

impl Digester {
    /// Adds bytes to the stream.
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// Returns the digest of the bytes so far.
    pub fn finish(&self) -> Digest {
        let hex = self.0.finalize().to_hex();
        Digest(hex[..HEX_DIGITS].into())
    }
}

impl io::Write for Digester {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
