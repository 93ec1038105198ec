use std::fmt::Write;
use std::fs::File;
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::text::{CUT_OFF, decode, peek};
use super::{Fault, Labels};

/// An RDF syntax.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Turtle.
    Turtle,
    /// N-Triples.
    NTriples,
    /// TriG.
    TriG,
    /// N-Quads.
    NQuads,
    /// RDF/XML.
    RdfXml,
    /// JSON-LD.
    JsonLd,
}

impl Format {
    /// The format that a file extension or a name stands for, such as `ttl` or `turtle`.
    pub fn from_name(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().replace('-', "").as_str() {
            "ttl" | "turtle" => Self::Turtle,
            "nt" | "ntriples" => Self::NTriples,
            "trig" => Self::TriG,
            "nq" | "nquads" => Self::NQuads,
            "rdf" | "xml" | "rdfxml" => Self::RdfXml,
            "jsonld" | "json" => Self::JsonLd,
            _ => return None,
        })
    }

    /// The format that a file's name stands for, under any `.gz`.
    pub fn from_path(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
        Self::from_name(name.trim_end_matches(".gz").rsplit_once('.')?.1)
    }

    /// TriG holds Turtle and N-Triples, so it is the answer unless the text starts like another format.
    fn sniff(head: &[u8]) -> Self {
        let head = String::from_utf8_lossy(head);
        let head = head.trim_start();
        let inside = head.trim_start_matches(|c: char| c == '[' || c.is_whitespace());
        let first_tag = head.split('>').next().unwrap_or_default();
        if head.starts_with("<?xml")
            || head.starts_with("<!")
            || head.starts_with('<') && first_tag.contains("xmlns")
        {
            Self::RdfXml
        } else if inside
            .strip_prefix('{')
            .is_some_and(|rest| rest.trim_start().starts_with('"'))
        {
            Self::JsonLd
        } else if super::turtle::has_quads(head) {
            Self::NQuads
        } else {
            Self::TriG
        }
    }
}

/// A document to read. Gzip and a byte order mark are noticed by themselves.
pub struct Source<'a> {
    name: String,
    input: Input<'a>,
    format: Option<Format>,
    base: Option<String>,
    scope: Option<String>,
    background: bool,
    lines: bool,
}

enum Input<'a> {
    File(PathBuf),
    /// A file, with its content as someone read it earlier.
    Copy(PathBuf, Arc<[u8]>),
    Reader(Box<dyn Read + Send + 'a>),
}

pub(super) struct Opened<'a> {
    pub(super) reader: Box<dyn Read + Send + 'a>,
    pub(super) format: Format,
    pub(super) base: String,
    pub(super) labels: Labels,
    pub(super) lines: bool,
    /// The size of its file, or 0.
    pub(super) size: u64,
}

impl<'a> Source<'a> {
    /// A file. Its extension gives the format, or failing that its first lines do.
    pub fn file(path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        let source = Self::new(path.display().to_string(), Input::File(path.into()));
        Self {
            format: Format::from_path(path),
            base: Some(file_iri(path)),
            ..source
        }
    }

    /// Any stream, with a name for errors. Its first lines give the format.
    pub fn reader(name: impl Into<String>, reader: impl Read + Send + 'a) -> Self {
        Self::new(name.into(), Input::Reader(Box::new(reader)))
    }

    /// Turtle text, with a name for errors.
    pub fn turtle(name: impl Into<String>, text: &'a str) -> Self {
        Self::reader(name, text.as_bytes()).with_format(Format::Turtle)
    }

    fn new(name: String, input: Input<'a>) -> Self {
        Self {
            name,
            input,
            format: None,
            base: None,
            scope: None,
            background: false,
            lines: false,
        }
    }

    /// Takes this for a file's content, whatever the file now holds.
    pub fn with_content(self, content: Arc<[u8]>) -> Self {
        let input = match self.input {
            Input::File(path) | Input::Copy(path, _) => Input::Copy(path, content),
            Input::Reader(_) => Input::Reader(Box::new(Cursor::new(content))),
        };
        Self { input, ..self }
    }

    /// Reads it as this format.
    pub fn with_format(self, format: Format) -> Self {
        Self {
            format: Some(format),
            ..self
        }
    }

    /// Resolves relative IRIs against this one. The default is the file's own `file:` IRI, or `file:///`.
    pub fn with_base(self, base: impl Into<String>) -> Self {
        Self {
            base: Some(base.into()),
            ..self
        }
    }

    /// Names its blank nodes by this number. Read twice under one number, even into different graphs, a
    /// document gives the same blank nodes. Otherwise each document in a graph has its own.
    pub fn with_blank_scope(self, scope: usize) -> Self {
        Self {
            scope: Some(format!("s{scope}")),
            ..self
        }
    }

    /// Marks its triples as [background](crate::Graph::is_background).
    pub fn as_background(self) -> Self {
        Self {
            background: true,
            ..self
        }
    }

    /// Notes each triple's line in [`Document::lines`](crate::Document::lines). This reads on one core.
    pub fn with_lines(self) -> Self {
        Self {
            lines: true,
            ..self
        }
    }

    /// The name that errors show.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The file, if it is one.
    pub fn path(&self) -> Option<&Path> {
        match &self.input {
            Input::File(path) | Input::Copy(path, _) => Some(path),
            Input::Reader(_) => None,
        }
    }

    pub(crate) fn is_background(&self) -> bool {
        self.background
    }

    pub(super) fn wants_lines(&self) -> bool {
        self.lines
    }

    pub(super) fn open(self, number: usize) -> Result<Opened<'a>, Fault> {
        let size = self
            .path()
            .and_then(|path| path.metadata().ok())
            .map_or(0, |metadata| metadata.len());
        let mut reader = match self.input {
            Input::File(path) | Input::Copy(path, _)
                if path.extension().is_some_and(|extension| extension == "gz")
                    && size < 2
                    && path.is_file() =>
            {
                return Err(Fault::new(CUT_OFF));
            }
            Input::File(path) => decode(File::open(path)?)?,
            Input::Copy(_, content) => decode(Cursor::new(content))?,
            Input::Reader(reader) => decode(reader)?,
        };
        let format = match self.format {
            Some(format) => format,
            None => Format::sniff(&peek(&mut reader, 1 << 16)?),
        };
        let labels = Labels {
            scope: self.scope.unwrap_or_else(|| format!("d{number}")),
        };
        Ok(Opened {
            reader,
            format,
            base: self.base.unwrap_or_else(|| "file:///".into()),
            labels,
            lines: self.lines,
            size,
        })
    }
}

/// The `file:` IRI of a path.
pub fn file_iri(path: &Path) -> String {
    let path = path
        .canonicalize()
        .or_else(|_| std::path::absolute(path))
        .unwrap_or_else(|_| path.into());
    let mut iri = String::from("file:///");
    for byte in path
        .to_string_lossy()
        .replace('\\', "/")
        .trim_start_matches('/')
        .bytes()
    {
        if byte.is_ascii_alphanumeric() || b"/-._~:".contains(&byte) {
            iri.push(byte.into());
        } else {
            // Writing to a string cannot fail.
            let _ = write!(iri, "%{byte:02X}");
        }
    }
    iri
}

/// The path of a `file:` IRI.
pub(super) fn path_of(iri: &str) -> Option<PathBuf> {
    let mut parts = iri.strip_prefix("file://")?.split('%');
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        bytes.push(u8::from_str_radix(part.get(..2)?, 16).ok()?);
        bytes.extend(part[2..].bytes());
    }
    Some(String::from_utf8(bytes).ok()?.into())
}
