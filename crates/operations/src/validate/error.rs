//! The error of `validate` and `infer`.

use std::io;
use std::path::PathBuf;

use plimsoll_contract::JobError;
use plimsoll_rdf::ReadError;

/// Why files could not be validated. The messages name options by their command-line flags.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ValidateError {
    /// More than one input is `-`.
    #[error("standard input can be read only once")]
    StdinNamedTwice,
    /// The data is to come from standard input, and nothing is piped in.
    #[error("name a data file, or pipe one in")]
    NoData,
    /// The number of classes does not match the number of tables.
    #[error("give --class once, or once for each table")]
    WrongClassCount,
    /// The class of a table's rows was not given, and cannot be guessed.
    #[error(
        "{}: name the class of its rows with --class; the shapes target `{}`",
        .path.display(),
        .targets.join("`, `")
    )]
    UnknownClass {
        /// The table.
        path: PathBuf,
        /// The local names of the classes that the shapes target.
        targets: Vec<String>,
    },
    /// The shapes constrain none of a table's columns, so its first row is probably data.
    #[error(
        "{}: the shapes name none of its columns, `{:.200}`; does it have a header?",
        .path.display(),
        .columns.join("`, `")
    )]
    UnknownColumns {
        /// The table.
        path: PathBuf,
        /// The names of its columns.
        columns: Vec<String>,
    },
    /// A table could not be read.
    #[error(transparent)]
    Table(#[from] JobError),
    /// An RDF document could not be read.
    #[error(transparent)]
    Rdf(#[from] ReadError),
    /// The shapes are ill-formed, or a constraint or rule could not be evaluated.
    #[error(transparent)]
    Shacl(#[from] plimsoll_shacl::Error),
    /// Standard input could not be read.
    #[error(transparent)]
    Stdin(#[from] io::Error),
}
