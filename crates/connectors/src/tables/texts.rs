//! Keeps the start of each row's text, for its finding if a later row turns out to repeat its key.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use plimsoll_formats::Cells;

/// A finding shows 300 characters, and each has up to four bytes.
const MAX_TEXT_BYTES: usize = 1200;
/// Texts move from memory to a file in batches of this size.
const BATCH_BYTES: usize = 4 << 20;
/// Ends a text. UTF-8 has no such byte.
const END: u8 = 0xff;

/// The texts of a job's rows. The latest are in memory, and the older ones in a temporary file.
#[derive(Default)]
pub(super) struct Texts {
    file: Option<File>,
    /// Where `latest` starts among all the texts.
    latest_offset: u64,
    latest: Vec<u8>,
    /// Whether the file could not be written. That costs findings their detail, and does not fail a
    /// load.
    is_file_lost: bool,
}

impl Texts {
    /// Stores a row's text, and returns the offset by which to [get](Self::get) the text.
    pub(super) fn add(&mut self, cells: &Cells) -> u64 {
        if self.latest.len() >= BATCH_BYTES {
            self.is_file_lost = self.is_file_lost || self.write_batch().is_err();
            self.latest_offset += self.latest.len() as u64;
            self.latest.clear();
        }
        let start = self.latest.len();
        for (index, text) in cells.texts().enumerate() {
            self.latest.extend((index > 0).then_some(b','));
            self.latest
                .extend_from_slice(&text.as_bytes()[..text.len().min(MAX_TEXT_BYTES)]);
        }
        self.latest.truncate(start + MAX_TEXT_BYTES);
        self.latest.push(END);
        self.latest_offset + start as u64
    }

    fn write_batch(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        file.seek(SeekFrom::End(0))?;
        file.write_all(&self.latest)
    }

    /// Returns `None` if the text cannot be read back, which only costs a finding its detail.
    pub(super) fn get(&self, offset: u64) -> Option<String> {
        let mut read = Vec::new();
        let bytes = match offset.checked_sub(self.latest_offset) {
            Some(start) => self.latest.get(start as usize..)?,
            None => {
                let mut file = self.file.as_ref().filter(|_| !self.is_file_lost)?;
                file.seek(SeekFrom::Start(offset)).ok()?;
                file.take(MAX_TEXT_BYTES as u64)
                    .read_to_end(&mut read)
                    .ok()?;
                &read[..]
            }
        };
        Some(String::from_utf8_lossy(bytes.split(|&byte| byte == END).next()?).into_owned())
    }
}

#[test]
fn a_text_is_found_in_memory_or_in_the_file() {
    let text = |number: usize| format!("{number:01000}");
    let mut texts = Texts::default();
    let offsets: Vec<_> = (0..10_000)
        .map(|number| {
            let mut cells = Cells::default();
            cells.push(Some(&text(number)), plimsoll_formats::Form::Written);
            texts.add(&cells)
        })
        .collect();
    assert!(texts.file.is_some());
    for number in [0, 5000, 9999] {
        assert_eq!(texts.get(offsets[number]), Some(text(number)));
    }
}
