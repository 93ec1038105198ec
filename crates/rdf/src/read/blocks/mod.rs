//! Parses Turtle, N-Triples, TriG and N-Quads on every core.
//!
//! The [`Cutter`] splits the document into blocks. Each thread parses a block into a small batch,
//! and then waits for its turn to merge that into the output. Blocks are merged in document order,
//! so term ids never depend on timing.
//!
//! Two guesses make this possible, and both are verified:
//!
//! - A block ends at a line that ends with a full stop, which is probably the end of a statement.
//!   A clean parse confirms it. From the first block that does not parse, the rest of the document
//!   is read as one stream, which either succeeds or finds the true error.
//! - A block is parsed with the prefixes and base that are known when it is cut. If an earlier
//!   block turns out to change them, the block is parsed again.

mod cutter;
#[cfg(test)]
mod tests;

use std::io::{Cursor, Read};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use super::error::count_line_feeds;
use super::source::OpenSource;
use super::turtle::{Declarations, SectionParser};
use super::{Batch, BlankLabels, DocumentError, Format, Prefixes, scanner};
use cutter::{BlockSizes, Cutter};

const BLOCK_SIZES: BlockSizes = BlockSizes {
    // The first block is small because it declares the prefixes, so the others wait for it.
    first: 32 << 10,
    // The others are small enough for a block's terms to stay in a core's cache.
    later: 1 << 20,
};

/// Appends a document's triples to `batch`, and returns its prefixes.
pub(super) fn read(source: OpenSource<'_>, batch: &mut Batch) -> Result<Prefixes, DocumentError> {
    if source.wants_lines {
        read_with_lines(source, batch)
    } else {
        read_in_blocks(source, BLOCK_SIZES, batch)
    }
}

/// Reads the whole document on this thread, and records the line of each triple.
fn read_with_lines(
    mut source: OpenSource<'_>,
    batch: &mut Batch,
) -> Result<Prefixes, DocumentError> {
    let mut text = Vec::new();
    source.reader.read_to_end(&mut text)?;
    let parser = SectionParser {
        format: source.format,
        labels: &source.labels,
        declarations: &Declarations::new(source.base),
        block: 0,
    };
    parser.parse_with_lines(&text, batch)
}

fn read_in_blocks(
    source: OpenSource<'_>,
    sizes: BlockSizes,
    batch: &mut Batch,
) -> Result<Prefixes, DocumentError> {
    // The batch is only a fair sample of the document if it holds nothing else.
    let expected_blocks = if batch.triples.is_empty() {
        source.file_size as usize / BLOCK_SIZES.later
    } else {
        0
    };
    let pipeline = Pipeline {
        format: source.format,
        expected_blocks,
        labels: &source.labels,
        cutter: Mutex::new(Cutter::new(source.reader, sizes)),
        declarations: Mutex::new(Arc::new(Declarations::new(source.base))),
        output: Mutex::new(Output {
            batch,
            next_block: 0,
            line_count: 0,
            unparsed: Vec::new(),
            first_unparsed_block: None,
            error: None,
        }),
        block_merged: Condvar::new(),
    };

    // A document that fits in the first block starts no thread.
    pipeline.process_next_block(&mut Vec::new(), &mut Batch::default());
    if !lock(&pipeline.cutter).is_stopped() {
        let thread_count = thread::available_parallelism().map_or(1, usize::from);
        thread::scope(|scope| {
            for _ in 1..thread_count {
                scope.spawn(|| pipeline.process_blocks());
            }
            pipeline.process_blocks();
        });
    }
    pipeline.finish()
}

/// The state that the threads share while they read one document.
struct Pipeline<'a, 'r> {
    format: Format,
    /// An estimate of the number of blocks, for reserving memory, or 0 if there is none.
    expected_blocks: usize,
    labels: &'a BlankLabels,
    cutter: Mutex<Cutter<'r>>,
    /// What the merged blocks have declared.
    declarations: Mutex<Arc<Declarations>>,
    output: Mutex<Output<'a>>,
    /// Wakes the threads that wait for their turn to merge.
    block_merged: Condvar,
}

/// What the blocks so far have yielded.
struct Output<'a> {
    batch: &'a mut Batch,
    /// The number of the block whose turn it is to be merged.
    next_block: usize,
    /// The number of lines in the merged blocks.
    line_count: u64,
    /// The text of the first block that did not parse, and of all blocks cut after it.
    unparsed: Vec<u8>,
    first_unparsed_block: Option<usize>,
    error: Option<DocumentError>,
}

impl<'a> Pipeline<'a, '_> {
    /// Processes blocks until none is left, reusing one pair of buffers.
    fn process_blocks(&self) {
        let mut text = Vec::new();
        let mut block_batch = Batch::default();
        while self.process_next_block(&mut text, &mut block_batch) {}
    }

    /// Cuts, parses and merges one block. Returns `false` if none was left.
    fn process_next_block(&self, text: &mut Vec<u8>, block_batch: &mut Batch) -> bool {
        let Some(block) = lock(&self.cutter).cut(text) else {
            return false;
        };

        // All that can be done without the lock on the output is done first, in parallel.
        let assumed = Arc::clone(&lock(&self.declarations));
        let mut parsed = self.parse(text, block, &assumed, block_batch);
        let line_count = self.count_lines(text);
        let mut hashes = block_batch.dictionary.hashes();

        let mut output = self.wait_for_turn(block);
        let actual = Arc::clone(&lock(&self.declarations));
        if output.first_unparsed_block.is_some() {
            parsed = None;
        } else if actual != assumed {
            parsed = self.parse(text, block, &actual, block_batch);
            hashes = block_batch.dictionary.hashes();
        }

        if let Some(declarations) = parsed {
            *lock(&self.declarations) = declarations;
            output.line_count += line_count;
            self.merge(block_batch, &hashes, &mut output);
        } else {
            output.first_unparsed_block.get_or_insert(block);
            output.unparsed.extend_from_slice(text);
        }
        if output.first_unparsed_block.is_some() || output.error.is_some() {
            lock(&self.cutter).stop();
        }
        output.next_block += 1;
        self.block_merged.notify_all();
        true
    }

    /// Locks the output once every block before this one has had its turn.
    fn wait_for_turn(&self, block: usize) -> MutexGuard<'_, Output<'a>> {
        self.block_merged
            .wait_while(lock(&self.output), |output| output.next_block != block)
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn merge(&self, block_batch: &Batch, hashes: &[u32], output: &mut Output<'_>) {
        if output.error.is_none() {
            output.error = output.batch.merge(block_batch, hashes).err();
        }
        // The first block of full size shows how much memory the rest will need.
        if output.next_block == 1 {
            let margin = self.expected_blocks / 4;
            output.batch.reserve_multiple(self.expected_blocks + margin);
        }
    }

    /// Counts lines as the parsers do: only for the line-based formats does a lone carriage return
    /// end a line.
    fn count_lines(&self, text: &[u8]) -> u64 {
        let line_feeds = count_line_feeds(text);
        if !self.format.is_line_based() {
            return line_feeds;
        }
        let lone_returns = memchr::memchr_iter(b'\r', text)
            .filter(|&index| text.get(index + 1) != Some(&b'\n'))
            .count();
        line_feeds + lone_returns as u64
    }

    /// Parses a block into `block_batch`, and returns the declarations in force after it, or
    /// `None` if the block is not a sequence of valid statements.
    fn parse(
        &self,
        text: &[u8],
        block: usize,
        declarations: &Arc<Declarations>,
        block_batch: &mut Batch,
    ) -> Option<Arc<Declarations>> {
        block_batch.clear();
        let parser = SectionParser {
            format: self.format,
            labels: self.labels,
            declarations,
            block,
        };
        let scanned_len = scanner::scan(text, parser, block_batch);
        let rest = &text[scanned_len..];
        if rest.is_empty() {
            return Some(Arc::clone(declarations));
        }
        parser.parse_block(rest, block_batch).map(Arc::new)
    }

    /// Parses whatever was not merged, as one stream, and returns the document's prefixes.
    fn finish(self) -> Result<Prefixes, DocumentError> {
        let uncut = into_inner(self.cutter).into_rest()?;
        let output = into_inner(self.output);
        if let Some(error) = output.error {
            return Err(error);
        }
        let declarations = into_inner(self.declarations);
        let parser = SectionParser {
            format: self.format,
            labels: self.labels,
            declarations: &declarations,
            block: output.first_unparsed_block.unwrap_or(output.next_block),
        };
        let rest = Cursor::new(output.unparsed).chain(uncut);
        parser.parse_rest(rest, output.line_count, output.batch)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn into_inner<T>(mutex: Mutex<T>) -> T {
    mutex.into_inner().unwrap_or_else(PoisonError::into_inner)
}
