//! Digests of files, taken as their bytes go by, so that a digest is always of what was really read or written.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use plimsoll_contract::{Digest, Digester, JobError};

pub(crate) const BUFFER: usize = 1 << 16;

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
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.inner
            .read(out)
            .inspect(|&len| self.digester.update(&out[..len]))
    }
}

impl<W: Write> Write for Digesting<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner
            .write(bytes)
            .inspect(|&len| self.digester.update(&bytes[..len]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

pub(crate) fn digest_of(path: &Path) -> Result<Digest, JobError> {
    let mut digester = Digester::default();
    File::open(path)
        .and_then(|file| io::copy(&mut BufReader::with_capacity(BUFFER, file), &mut digester))
        .map_err(about(path))?;
    Ok(digester.finish())
}

/// Whether a file's first `size` bytes are whole lines, and have this digest.
pub(crate) fn starts_with_lines(path: &Path, size: u64, digest: &Digest) -> Result<bool, JobError> {
    let compare = || -> io::Result<bool> {
        let mut file = Digesting::new(File::open(path)?.take(size));
        io::copy(
            &mut file.by_ref().take(size.saturating_sub(1)),
            &mut io::sink(),
        )?;
        let mut last = Vec::new();
        file.read_to_end(&mut last)?;
        Ok(last == b"\n" && file.digester.finish() == *digest)
    };
    compare().map_err(about(path))
}

/// Names the file in an error.
pub(crate) fn about<E: std::fmt::Display>(path: &Path) -> impl Fn(E) -> JobError {
    move |cause| JobError::permanent(format!("{}: {cause}", path.display()))
}
