//! Parses a document's blocks side by side, and merges them in order, so that ids never depend on timing.
//!
//! A block ends at a line that ends with a full stop. That is only a guess at a statement's end, which a clean
//! parse of the block confirms. From the first block that does not parse, the rest is read as one stream:
//! that either succeeds, or finds the true error.

use std::collections::BTreeMap;
use std::io::{self, Cursor, Read};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use super::source::Opened;
use super::turtle::{Context, Stretch};
use super::{Batch, Fault, Format, Labels, plain};

/// The first block is small: it declares the prefixes, so the others wait for it.
const FIRST_BLOCK: usize = 1 << 15;
/// Small enough for a block's terms to stay in a core's cache.
const BLOCK: usize = 1 << 20;

pub(super) fn read(
    opened: Opened<'_>,
    batch: &mut Batch,
) -> Result<BTreeMap<String, String>, Fault> {
    read_in_blocks(opened, [FIRST_BLOCK, BLOCK], batch)
}

fn read_in_blocks(
    opened: Opened<'_>,
    sizes: [usize; 2],
    batch: &mut Batch,
) -> Result<BTreeMap<String, String>, Fault> {
    let Opened {
        mut reader,
        format,
        base,
        labels,
        lines,
        size,
    } = opened;
    let context = Arc::new(Context {
        base,
        prefixes: BTreeMap::new(),
    });
    if lines {
        let mut text = Vec::new();
        reader.read_to_end(&mut text)?;
        let stretch = Stretch {
            format,
            labels: &labels,
            context: &context,
            block: 0,
        };
        return Ok(stretch.parse_with_lines(&text, batch)?.prefixes);
    }
    // One block is a fair sample of the rest, if the batch holds nothing else.
    let expected_blocks = if batch.triples.is_empty() {
        size as usize / BLOCK
    } else {
        0
    };
    let pipeline = Pipeline {
        format,
        expected_blocks,
        labels: &labels,
        cutter: Mutex::new(Cutter {
            reader,
            sizes,
            carried: Vec::new(),
            next: 0,
            stopped: false,
            error: None,
        }),
        context: Mutex::new(context),
        merger: Mutex::new(Merger {
            batch,
            next: 0,
            lines: 0,
            unparsed: Vec::new(),
            first_unparsed: None,
            fault: None,
        }),
        turn: Condvar::new(),
    };
    pipeline.step(&mut Vec::new(), &mut Batch::default());
    if !lock(&pipeline.cutter).stopped {
        let work = || {
            let (mut text, mut local) = (Vec::new(), Batch::default());
            while pipeline.step(&mut text, &mut local) {}
        };
        thread::scope(|scope| {
            for _ in 1..thread::available_parallelism().map_or(1, usize::from) {
                scope.spawn(work);
            }
            work();
        });
    }
    pipeline.finish()
}

struct Pipeline<'a, 'r> {
    format: Format,
    expected_blocks: usize,
    labels: &'a Labels,
    cutter: Mutex<Cutter<'r>>,
    /// What the merged blocks have declared.
    context: Mutex<Arc<Context>>,
    merger: Mutex<Merger<'a>>,
    turn: Condvar,
}

struct Merger<'a> {
    batch: &'a mut Batch,
    next: usize,
    lines: u64,
    /// The text from the first block that did not parse.
    unparsed: Vec<u8>,
    first_unparsed: Option<usize>,
    fault: Option<Fault>,
}

impl Pipeline<'_, '_> {
    /// Cuts, parses and merges one block, if one is left.
    fn step(&self, text: &mut Vec<u8>, local: &mut Batch) -> bool {
        let Some(block) = lock(&self.cutter).cut(text) else {
            return false;
        };
        let assumed = Arc::clone(&lock(&self.context));
        let mut parsed = self.parse(text, block, &assumed, local);
        let (lines, mut hashes) = (self.count_lines(text), local.dictionary.hashes());

        let waiting = self
            .turn
            .wait_while(lock(&self.merger), |merger| merger.next != block);
        let mut merger = waiting.unwrap_or_else(PoisonError::into_inner);
        let actual = Arc::clone(&lock(&self.context));
        if merger.first_unparsed.is_some() {
            parsed = None;
        } else if actual != assumed {
            parsed = self.parse(text, block, &actual, local);
            hashes = local.dictionary.hashes();
        }
        match parsed {
            Some(after) => {
                *lock(&self.context) = after;
                merger.lines += lines;
                merger.fault = merger
                    .fault
                    .take()
                    .or_else(|| merger.batch.absorb(local, &hashes).err());
                if block == 1 {
                    merger
                        .batch
                        .expect(self.expected_blocks + self.expected_blocks / 4);
                }
            }
            None => {
                merger.first_unparsed.get_or_insert(block);
                merger.unparsed.extend_from_slice(text);
            }
        }
        if merger.first_unparsed.is_some() || merger.fault.is_some() {
            lock(&self.cutter).stopped = true;
        }
        merger.next += 1;
        self.turn.notify_all();
        true
    }

    /// As the parsers count them: only the line-based ones take a lone carriage return for a line's end.
    fn count_lines(&self, text: &[u8]) -> u64 {
        let line_based = matches!(self.format, Format::NTriples | Format::NQuads);
        let returns = memchr::memchr_iter(b'\r', if line_based { text } else { &[] });
        let lone = returns
            .filter(|&at| text.get(at + 1) != Some(&b'\n'))
            .count();
        (memchr::memchr_iter(b'\n', text).count() + lone) as u64
    }

    fn parse(
        &self,
        text: &[u8],
        block: usize,
        context: &Arc<Context>,
        local: &mut Batch,
    ) -> Option<Arc<Context>> {
        local.clear();
        let stretch = Stretch {
            format: self.format,
            labels: self.labels,
            context,
            block,
        };
        match &text[plain::scan(text, stretch, local)..] {
            [] => Some(Arc::clone(context)),
            rest => stretch.parse_block(rest, local).map(Arc::new),
        }
    }

    fn finish(self) -> Result<BTreeMap<String, String>, Fault> {
        let cutter = self
            .cutter
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        let merger = self
            .merger
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some(fault) = cutter.error.map(Fault::from).or(merger.fault) {
            return Err(fault);
        }
        let context = lock(&self.context);
        let block = merger.first_unparsed.unwrap_or(merger.next);
        let rest = Cursor::new(merger.unparsed)
            .chain(Cursor::new(cutter.carried))
            .chain(cutter.reader);
        let stretch = Stretch {
            format: self.format,
            labels: self.labels,
            context: &context,
            block,
        };
        Ok(stretch
            .parse_rest(rest, merger.lines, merger.batch)?
            .prefixes)
    }
}

struct Cutter<'r> {
    reader: Box<dyn Read + Send + 'r>,
    sizes: [usize; 2],
    /// Read, and not yet in a block.
    carried: Vec<u8>,
    next: usize,
    stopped: bool,
    error: Option<io::Error>,
}

impl Cutter<'_> {
    /// Fills `text` with the next block, and returns its number.
    fn cut(&mut self, text: &mut Vec<u8>) -> Option<usize> {
        /// A statement longer than this many blocks is left to the stream.
        const LONGEST: usize = 16;
        let size = self.sizes[self.next.min(1)];
        text.clear();
        text.append(&mut self.carried);
        while !self.stopped && text.len() < LONGEST * self.sizes[1] {
            let searched = text.len();
            text.reserve(size);
            let end = match self.reader.by_ref().take(size as u64).read_to_end(text) {
                Ok(read) if read < size => {
                    self.stopped = true;
                    self.reader = Box::new(io::empty());
                    Some(text.len())
                }
                Ok(_) => memchr::memrchr_iter(b'\n', &text[searched..])
                    .map(|at| searched + at + 1)
                    .find(|&end| {
                        matches!(
                            text[..end],
                            [.., b'.', b'\n'] | [.., b'.', b'\r' | b' ', b'\n']
                        )
                    }),
                Err(error) => {
                    self.error = Some(error);
                    break;
                }
            };
            if let Some(end) = end {
                self.carried.extend(text.drain(end..));
                self.next += 1;
                return Some(self.next - 1);
            }
        }
        self.stopped = true;
        self.carried = std::mem::take(text);
        None
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{Source, Term};

    const SUBJECTS: &[&str] = &[
        "<http://e.org/a>",
        "<urn:x:é>",
        "_:b1",
        "_:b-2",
        "_:riog00000001",
        "<http://e.org/%41#f>",
    ];
    const OBJECTS: &[&str] = &[
        r#""x""#,
        r#""""#,
        r#""é . #""#,
        r#""a\n\"b\"\\""#,
        r#""\u00e9""#,
        r#""x"@en-GB"#,
        r#""1"^^<http://e.org/t>"#,
        r#""x"^^<http://www.w3.org/2001/XMLSchema#string>"#,
        "<http://e.org/a/../b>",
        "<http://e.org:80/?q#>",
        "_:b1",
    ];
    const TURTLE: &[&str] = &[
        "ex:a",
        "ex:",
        ":a.b",
        "ex:a:b",
        "ex:é",
        r"ex:a\-b",
        "ex:%41",
        "<rel>",
        "<#f>",
        "1",
        "-1.50",
        "+.5",
        "1e3",
        "true",
        "'x'",
        "\"\"\"a .\nb .\n\"\"\"",
        r#""1"^^ex:t"#,
        "[ ex:p [] ]",
        "(1 2)",
        "a:a",
        "true:x",
        "ex:a {| ex:p 1 |}",
        "ex:a-",
    ];
    const DIRECTIVES: &[&str] = &[
        "@prefix ex: <http://other.org/#> .\n",
        "BASE <http://b.org/x/>\n",
        "# only .\n",
        "<g> { <a> <b> 1 .\n }\n",
    ];
    const BROKEN: &[&str] = &[
        "<a b>",
        "<http://e.org/#a#b>",
        "<http://e.org:x/>",
        "<http://e.org/%4>",
        "no:a",
        "\"a\nb\"",
        r#""\q""#,
        r#""x"@"#,
        r#""x"@a"#,
        r#""x"@en-"#,
        "ex:-a",
        "ex:a#",
        "1.",
        "_:",
        "_:-",
        "a",
        ";",
        ",",
        ".",
        "",
        "\"x\" ^^ex:t",
        "\"x\"\n@en",
        "_:a:b",
        "1a",
        "truex",
    ];

    fn document(format: Format) -> impl Strategy<Value = String> {
        let turtle = matches!(format, Format::Turtle | Format::TriG);
        let extra = move |pool: &[&'static str]| if turtle { pool.to_vec() } else { Vec::new() };
        let object = prop_oneof![80 => select([OBJECTS.to_vec(), extra(TURTLE)].concat()), 1 => select([BROKEN, TURTLE].concat())];
        let subject = select([SUBJECTS.to_vec(), extra(&["ex:s", "[]"])].concat());
        let predicate = select([vec!["<http://e.org/p>"], extra(&["a", "ex:p", "a:p"])].concat());
        let graphs = if format == Format::NQuads {
            vec![" <urn:g> .\n", " _:g .\n"]
        } else {
            Vec::new()
        };
        let ends = [
            vec![" .\n", ".\n", " .\r\n", " .\r", " . # c\n", "\t.\n\n"],
            graphs,
            extra(&[" ; .\n", " ;\n ex:q 2, ex:r .\n", " . "]),
        ];
        let statement = (subject, predicate, object, select(ends.concat()))
            .prop_map(|(s, p, o, end)| format!("{s} {p} {o}{end}"));
        let directive = select(
            [
                vec!["\n"],
                extra(&DIRECTIVES[..3 + usize::from(format == Format::TriG)]),
            ]
            .concat(),
        );
        let head = if turtle {
            "@prefix ex: <http://e.org/> . @prefix : <urn:> .\nPREFIX a: <urn:a#> PREFIX true: <urn:t:>\n"
        } else {
            ""
        };
        prop::collection::vec(
            prop_oneof![12 => statement, 1 => directive.prop_map(String::from)],
            0..24,
        )
        .prop_map(move |statements| format!("{head}{}", statements.concat()))
    }

    /// The triples with anonymous nodes numbered as they appear, or the error's line.
    fn outcome(
        text: &str,
        format: Format,
        sizes: Option<[usize; 2]>,
    ) -> Result<Vec<String>, Option<u64>> {
        let source = Source::reader("test", text.as_bytes()).with_format(format);
        let opened = if sizes.is_some() {
            source
        } else {
            source.with_lines()
        }
        .open(1)
        .unwrap();
        let mut batch = Batch::default();
        read_in_blocks(opened, sizes.unwrap_or_default(), &mut batch)
            .map_err(|fault| fault.line)?;
        let mut anonymous = Vec::new();
        let terms = batch
            .triples
            .iter()
            .flatten()
            .map(|&id| match batch.dictionary.term(id) {
                Term::Blank(label) if label.starts_with("d1a") || label.starts_with("quoted") => {
                    anonymous.push(id);
                    format!("{:?}", anonymous.iter().position(|&seen| seen == id))
                }
                term => term.to_string(),
            });
        Ok(terms.collect())
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn blocks_and_the_plain_scanner_agree_with_one_stream(
            (format, text) in select(&[Format::Turtle, Format::NTriples, Format::TriG, Format::NQuads][..])
                .prop_flat_map(|format| (Just(format), document(format))),
            size in 8_usize..200,
        ) {
            prop_assert_eq!(outcome(&text, format, Some([size, size])), outcome(&text, format, None));
        }
    }
}
