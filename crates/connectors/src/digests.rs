//! Digests of files, and errors that name a file.
//!
//! A digest is computed while the bytes pass through, so it always describes what was really read
//! or written.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use plimsoll_contract::{Digest, Digester, JobError};

/// The size of the buffer for reading or writing a whole file.
pub(crate) const BUFFER_BYTES: usize = 64 * 1024;

/// A reader or a writer that digests every byte that passes through it.
pub(crate) struct Digesting<T> {
    pub(crate) inner: T,
    pub(crate) digester: Digester,
}

impl<T> Digesting<T> {
    pub(crate) fn new(inner: T) -> Self {
        Self {
            inner,
            digester: Digester::default(),
        }
    }
}

impl<R: Read> Read for Digesting<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.digester.update(&buffer[..length]);
        Ok(length)
    }
}

impl<W: Write> Write for Digesting<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.inner.write(bytes)?;
        self.digester.update(&bytes[..length]);
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

/// Reads a file, and returns the digest of its content.
pub(crate) fn file_digest(path: &Path) -> Result<Digest, JobError> {
    let file = File::open(path).map_err(file_error(path))?;
    let mut reader = BufReader::with_capacity(BUFFER_BYTES, file);
    let mut digester = Digester::default();
    io::copy(&mut reader, &mut digester).map_err(file_error(path))?;
    Ok(digester.finish())
}

/// Returns whether a file's first `size` bytes end with a line break, and have this digest.
pub(crate) fn starts_with_lines(path: &Path, size: u64, digest: &Digest) -> Result<bool, JobError> {
    let file = File::open(path).map_err(file_error(path))?;
    let mut prefix = Digesting::new(file.take(size));

    let mut all_but_last_byte = prefix.by_ref().take(size.saturating_sub(1));
    io::copy(&mut all_but_last_byte, &mut io::sink()).map_err(file_error(path))?;
    let mut last_byte = Vec::new();
    prefix
        .read_to_end(&mut last_byte)
        .map_err(file_error(path))?;

    Ok(last_byte == b"\n" && prefix.digester.finish() == *digest)
}

/// Returns a function for `map_err` that makes the permanent error `PATH: CAUSE`.
pub(crate) fn file_error<E: Display>(path: &Path) -> impl Fn(E) -> JobError {
    move |cause| JobError::permanent(format!("{}: {cause}", path.display()))
}
