//! Splits a stream of Turtle-like text into blocks that probably hold whole statements.
//!
//! The blocks are parsed in parallel. A block ends after a line that ends with a full stop, which
//! is only a guess at the end of a statement: the parser confirms it.

use std::io::{self, Cursor, Read};

use crate::read::encoding::Stream;

/// If no statement ends within this many block sizes, cutting stops.
const MAX_BLOCKS_PER_STATEMENT: usize = 16;

/// Hands out the numbered blocks of a document, in order.
pub(super) struct Cutter<'r> {
    reader: Stream<'r>,
    sizes: BlockSizes,
    /// Text that has been read but is not yet in a block.
    leftover: Vec<u8>,
    next_block: usize,
    is_stopped: bool,
    error: Option<io::Error>,
}

/// How many bytes are read at a time for a block.
#[derive(Clone, Copy)]
pub(super) struct BlockSizes {
    pub(super) first: usize,
    pub(super) later: usize,
}

impl<'r> Cutter<'r> {
    pub(super) fn new(reader: Stream<'r>, sizes: BlockSizes) -> Self {
        Self {
            reader,
            sizes,
            leftover: Vec::new(),
            next_block: 0,
            is_stopped: false,
            error: None,
        }
    }

    /// Fills `text` with the next block, and returns its number.
    ///
    /// Returns `None` once cutting has stopped: on request, at the end of the document, at a read
    /// error or at a very long statement. [`Self::into_rest`] then gives what is left.
    pub(super) fn cut(&mut self, text: &mut Vec<u8>) -> Option<usize> {
        let block = self.next_block;
        let size = if block == 0 {
            self.sizes.first
        } else {
            self.sizes.later
        };
        text.clear();
        text.append(&mut self.leftover);

        while !self.is_stopped && text.len() < MAX_BLOCKS_PER_STATEMENT * self.sizes.later {
            let searched_len = text.len();
            text.reserve(size);
            let end = match self.reader.by_ref().take(size as u64).read_to_end(text) {
                Ok(read_len) if read_len < size => {
                    // The document has ended, and its reader must not be asked again.
                    self.is_stopped = true;
                    self.reader = Box::new(io::empty());
                    Some(text.len())
                }
                Ok(_) => last_statement_end(text, searched_len),
                Err(error) => {
                    self.error = Some(error);
                    break;
                }
            };
            if let Some(end) = end {
                self.leftover.extend(text.drain(end..));
                self.next_block += 1;
                return Some(block);
            }
        }

        self.is_stopped = true;
        self.leftover = std::mem::take(text);
        None
    }

    pub(super) fn stop(&mut self) {
        self.is_stopped = true;
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.is_stopped
    }

    /// Returns the text that is in no block, or the error that reading met.
    pub(super) fn into_rest(self) -> io::Result<impl Read> {
        match self.error {
            Some(error) => Err(error),
            None => Ok(Cursor::new(self.leftover).chain(self.reader)),
        }
    }
}

/// Returns the offset after the last line that ends with a full stop, looking only past `start`.
fn last_statement_end(text: &[u8], start: usize) -> Option<usize> {
    let ends_with_full_stop =
        |text: &[u8]| matches!(text, [.., b'.', b'\n'] | [.., b'.', b'\r' | b' ', b'\n']);
    memchr::memrchr_iter(b'\n', &text[start..])
        .map(|index| start + index + 1)
        .find(|&end| ends_with_full_stop(&text[..end]))
}
