//! Checks a CSV stream's quotes, and ends every row with one line feed.
//!
//! The `csv` crate forgives a stray quote by swallowing the rows after it, and counts only line feeds.

use std::io::{self, Read};

pub(super) const MAX_ROW_BYTES: usize = 16 << 20;

/// What is wrong at one line.
#[derive(Debug)]
pub(super) struct Malformed(pub(super) u64, pub(super) String);

impl std::fmt::Display for Malformed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.1)
    }
}

impl std::error::Error for Malformed {}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    CellStart,
    Unquoted,
    Quoted,
    /// Just after a quote inside quotes: the end, or the first of two.
    Quote,
    /// Just after a carriage return that ended a row.
    Return,
    Ended,
}

pub(super) struct Strict<R> {
    inner: R,
    delimiter: u8,
    state: State,
    line: u64,
    quote_line: u64,
    row_bytes: usize,
}

impl<R> Strict<R> {
    pub(super) fn new(inner: R, delimiter: u8) -> Self {
        Self { inner, delimiter, state: State::CellStart, line: 1, quote_line: 1, row_bytes: 0 }
    }

    /// Returns how many bytes are left.
    fn pass(&mut self, bytes: &mut [u8]) -> Result<usize, Malformed> {
        let mut kept = 0;
        for at in 0..bytes.len() {
            let mut byte = bytes[at];
            self.row_bytes += 1;
            self.state = match (self.state, byte) {
                (State::Quoted, b'"') => State::Quote,
                (State::Quoted, _) | (State::Quote, b'"') => State::Quoted,
                (State::Return, b'\n') => {
                    self.state = State::CellStart;
                    continue;
                }
                (_, b'\r' | b'\n') => {
                    self.check_length()?;
                    self.row_bytes = 0;
                    if std::mem::replace(&mut byte, b'\n') == b'\r' {
                        State::Return
                    } else {
                        State::CellStart
                    }
                }
                _ if byte == self.delimiter => State::CellStart,
                (State::Quote, _) => {
                    return Err(Malformed(
                        self.quote_line,
                        "a quoted cell starts here, and has text after its closing quote".into(),
                    ));
                }
                (State::CellStart | State::Return, b'"') => {
                    self.quote_line = self.line;
                    State::Quoted
                }
                _ => State::Unquoted,
            };
            self.line += u64::from(byte == b'\n');
            bytes[kept] = byte;
            kept += 1;
        }
        self.check_length().map(|()| kept)
    }

    fn check_length(&self) -> Result<(), Malformed> {
        if self.row_bytes <= MAX_ROW_BYTES {
            return Ok(());
        }
        let (line, hint) = if self.state == State::Quoted {
            (self.quote_line, "; is a quote never closed?")
        } else {
            (self.line, "")
        };
        Err(Malformed(line, format!("the row is longer than {} MiB{hint}", MAX_ROW_BYTES >> 20)))
    }
}

impl<R: Read> Read for Strict<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.state != State::Ended && !out.is_empty() {
            let len = self.inner.read(out)?;
            if len == 0 {
                if self.state == State::Quoted {
                    return Err(io::Error::other(Malformed(
                        self.quote_line,
                        "a quote opens here and is never closed".into(),
                    )));
                }
                (self.state, out[0]) = (State::Ended, b'\n');
                return Ok(1);
            }
            if let kept @ 1.. = self.pass(&mut out[..len]).map_err(io::Error::other)? {
                return Ok(kept);
            }
        }
        Ok(0)
    }
}
