//! From a file's bytes to its text.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use flate2::read::MultiGzDecoder;

type Stream<'a> = Box<dyn Read + Send + 'a>;

/// Undoes gzip, drops a byte order mark, and turns UTF-16 that has one into UTF-8. Other bytes pass unchanged.
///
/// # Errors
/// If `bytes` fails. Reading fails where the gzip or the UTF-16 is damaged or cut off: nothing is replaced.
pub fn decode<'a>(bytes: impl Read + Send + 'a) -> io::Result<Stream<'a>> {
    let mut stream: Stream<'a> = Box::new(bytes);
    if peek(&mut stream, 2)? == [0x1f, 0x8b] {
        stream = Box::new(Gzip(MultiGzDecoder::new(stream)));
    }
    let (mark, unit): (usize, Option<Unit>) = match peek(&mut stream, 3)?[..] {
        [0xef, 0xbb, 0xbf] => (3, None),
        [0xff, 0xfe, ..] => (2, Some(u16::from_le_bytes)),
        [0xfe, 0xff, ..] => (2, Some(u16::from_be_bytes)),
        _ => (0, None),
    };
    stream.read_exact(&mut [0; 3][..mark])?;
    Ok(match unit {
        Some(unit) => Box::new(Utf16 {
            bytes: BufReader::new(stream),
            unit,
            decoded: Cursor::default(),
        }),
        None => stream,
    })
}

/// The first `len` bytes, which stay in the stream.
pub(super) fn peek(stream: &mut Stream<'_>, len: u64) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    stream.take(len).read_to_end(&mut head)?;
    let rest = std::mem::replace(stream, Box::new(io::empty()));
    *stream = Box::new(Cursor::new(head.clone()).chain(rest));
    Ok(head)
}

pub(super) const CUT_OFF: &str = "the compressed file is cut off";

struct Gzip<'a>(MultiGzDecoder<Stream<'a>>);

impl Read for Gzip<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.read(out).map_err(|error| {
            if error.kind() == io::ErrorKind::UnexpectedEof {
                io::Error::other(CUT_OFF)
            } else {
                error
            }
        })
    }
}

type Unit = fn([u8; 2]) -> u16;

struct Utf16<'a> {
    bytes: BufReader<Stream<'a>>,
    unit: Unit,
    decoded: Cursor<Vec<u8>>,
}

impl Read for Utf16<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.decoded.fill_buf()?.is_empty() {
            let mut raw = Vec::new();
            self.bytes.by_ref().take(1 << 14).read_to_end(&mut raw)?;
            // A surrogate pair must not be split.
            if raw
                .last_chunk()
                .is_some_and(|&last| (0xD800..0xDC00).contains(&(self.unit)(last)))
            {
                self.bytes.by_ref().take(2).read_to_end(&mut raw)?;
            }
            let (pairs, odd) = raw.as_chunks();
            let text =
                String::from_utf16(&Vec::from_iter(pairs.iter().map(|&pair| (self.unit)(pair))))
                    .ok()
                    .filter(|_| odd.is_empty());
            self.decoded = Cursor::new(
                text.ok_or_else(|| io::Error::other("the UTF-16 text is damaged or cut off"))?
                    .into_bytes(),
            );
        }
        self.decoded.read(out)
    }
}
