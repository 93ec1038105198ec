//! Reads the rows of files, in whatever format they are.

mod csv;
mod excel;
mod header;
pub(crate) mod json;
mod lines;
mod parquet;
pub(crate) mod rdf;
mod sink;
mod split;

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::Path;

use encoding_rs::Encoding;
pub(crate) use header::Expected;
use plimsoll_contract::JobError;
use serde::Deserialize;
pub(crate) use sink::{
    Cells, Field, Form, MAX_COLUMNS, MAX_ROW_BYTES, Malformed, Shape, Sink, at_line,
};

use crate::digests::about;

/// The most that is read into memory, or unpacked, in one piece.
const MAX_WHOLE_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    Csv,
    Tsv,
    Json,
    Jsonl,
    Parquet,
    Excel,
    Rdf,
}

impl Format {
    /// That of the extension, under any `.gz`.
    pub(crate) fn from_path(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        Some(match name.trim_end_matches(".gz").rsplit_once('.')?.1 {
            "csv" => Self::Csv,
            "tsv" | "tab" => Self::Tsv,
            "json" => Self::Json,
            "jsonl" | "ndjson" => Self::Jsonl,
            "parquet" => Self::Parquet,
            "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" => Self::Excel,
            _ => return plimsoll_rdf::Format::from_path(path).map(|_| Self::Rdf),
        })
    }
}

/// One file of rows, and how to read it.
#[derive(Clone, Copy)]
pub(crate) struct TableFile<'a> {
    pub(crate) path: &'a Path,
    /// What errors call it.
    pub(crate) label: &'a str,
    pub(crate) format: Option<Format>,
    pub(crate) sheet: Option<&'a str>,
    pub(crate) records: Option<&'a str>,
    pub(crate) encoding: Option<&'static Encoding>,
    pub(crate) delimiter: Option<u8>,
    pub(crate) expected: &'a Expected,
    /// Is told how many bytes have been read.
    pub(crate) progress: &'a (dyn Fn(u64) + Sync),
}

impl TableFile<'_> {
    pub(crate) fn read(&self, sink: &mut dyn Sink) -> Result<(), JobError> {
        let mut magic = Vec::new();
        plimsoll_rdf::decode(self.open()?)
            .and_then(|bytes| bytes.take(4).read_to_end(&mut magic))
            .map_err(self.failed())?;
        // Exports are often named for a format that they are not in.
        match (&magic[..], self.format.or(Format::from_path(self.path))) {
            (b"PK\x03\x04" | b"\xd0\xcf\x11\xe0", _) => excel::read(self, sink),
            (_, Some(Format::Parquet)) | (b"PAR1", None) => parquet::read(self, sink),
            (_, Some(Format::Json)) | ([b'[' | b'{', ..], None) => json::read_document(self, sink),
            (_, Some(Format::Jsonl)) => json::read_lines(self, sink),
            (_, Some(Format::Rdf)) => Err(self.failed()(
                "it is RDF, and no table; give it a source of its own",
            )),
            ([b'<', ..], Some(Format::Excel)) => Err(self.failed()(
                "it is a web page, and no workbook; save it as .xlsx or .csv",
            )),
            _ => csv::read(self, sink),
        }
    }

    fn open(&self) -> Result<File, JobError> {
        File::open(self.path).map_err(self.failed())
    }

    fn failed<E: std::fmt::Display>(&self) -> impl Fn(E) -> JobError {
        about(Path::new(self.label))
    }

    /// Unpacked, and in UTF-8 if it is marked or said to be in anything else.
    fn text(&self) -> Result<Box<dyn Read + Send + '_>, JobError> {
        let mut bytes = plimsoll_rdf::decode(Counted {
            file: self.open()?,
            done: 0,
            progress: self.progress,
        })
        .map_err(self.failed())?;
        let mut head = Vec::new();
        bytes
            .by_ref()
            .take(2)
            .read_to_end(&mut head)
            .map_err(self.failed())?;
        let encoding = match head[..] {
            _ if self.is_marked()? => None,
            [1..=0x7f, 0] => Some(encoding_rs::UTF_16LE),
            [0, 1..=0x7f] => Some(encoding_rs::UTF_16BE),
            _ => self.encoding.filter(|&own| own != encoding_rs::UTF_8),
        };
        let bytes = io::Cursor::new(head).chain(bytes);
        Ok(match encoding {
            Some(_) => Box::new(
                encoding_rs_io::DecodeReaderBytesBuilder::new()
                    .encoding(encoding)
                    .build(bytes),
            ),
            None => Box::new(bytes),
        })
    }

    /// Whether it starts with a byte order mark, which settles its encoding.
    fn is_marked(&self) -> Result<bool, JobError> {
        let mut head = Vec::new();
        self.unpacked()?
            .take(3)
            .read_to_end(&mut head)
            .map_err(self.failed())?;
        Ok(Encoding::for_bom(&head).is_some())
    }

    fn is_packed(&self) -> Result<bool, JobError> {
        let mut head = Vec::new();
        self.open()?
            .take(2)
            .read_to_end(&mut head)
            .map_err(self.failed())?;
        Ok(head == [0x1f, 0x8b])
    }

    fn unpacked(&self) -> Result<Box<dyn Read>, JobError> {
        let file = BufReader::new(self.open()?);
        Ok(if self.is_packed()? {
            Box::new(flate2::bufread::MultiGzDecoder::new(file))
        } else {
            Box::new(file)
        })
    }

    /// For formats that are not read from start to end.
    fn seekable(&self) -> Result<File, JobError> {
        if !self.is_packed()? {
            return self.open();
        }
        let mut copy = tempfile::tempfile().map_err(self.failed())?;
        if io::copy(&mut self.unpacked()?.take(MAX_WHOLE_BYTES + 1), &mut copy)
            .map_err(self.failed())?
            > MAX_WHOLE_BYTES
        {
            return Err(self.failed()(
                "it unpacks to more than 1 GiB; deliver it without gzip",
            ));
        }
        copy.rewind().map(|()| copy).map_err(self.failed())
    }

    /// The libraries for binary formats may panic on a damaged file.
    fn guarded<T>(&self, read: impl FnOnce() -> Result<T, JobError>) -> Result<T, JobError> {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(read))
            .unwrap_or_else(|_| Err(self.failed()("the file is damaged")))
    }
}

struct Counted<'a> {
    file: File,
    done: u64,
    progress: &'a (dyn Fn(u64) + Sync),
}

impl Read for Counted<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.file.read(out).inspect(|&len| {
            self.done += len as u64;
            (self.progress)(self.done);
        })
    }
}
