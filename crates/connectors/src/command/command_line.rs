//! Parses a command's option `run`, and fills in its placeholders.
//!
//! A *placeholder* is a name in braces, such as `{output}` or `{input:orders}`. Its value only ever
//! becomes part of one argument or one environment variable, so nothing in it is run.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use plimsoll_contract::JobError;

use super::shell;

/// How the placeholder for an input's file starts. The dataset's name follows.
const INPUT_PREFIX: &str = "input:";

/// What a command runs.
pub(super) enum CommandLine {
    /// A program and its arguments. Each word is a sequence of pieces.
    Program(Vec<Vec<Piece>>),
    /// A script. It has no placeholders, and gets their values from its environment.
    Shell(String),
}

/// A part of one word of a command line.
pub(super) enum Piece {
    Text(String),
    /// The path of the CSV file with this dataset's rows.
    Input(String),
    Placeholder(Placeholder),
}

/// A placeholder whose value may differ from one run of the program to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Placeholder {
    /// The file that the program may write its table to.
    Output,
    /// The name of the stream.
    Stream,
    /// The start of the window of time.
    From,
    /// The end of the window of time.
    To,
}

/// What is wrong with a command's option `run`.
#[derive(Debug, thiserror::Error)]
pub(super) enum CommandLineError {
    #[error("`run` is empty; name a program and its arguments")]
    Empty,
    #[error("list the program and each argument apart, as in `[dbt, run]`, or use `shell`")]
    NotSplitIntoWords,
    #[error("`{{{}}}` needs the option `{}`", .0.name(), .0.required_option())]
    MissingOption(Placeholder),
}

impl CommandLine {
    /// Parses the words of `run`. `can_fill` says whether the node has a value for a placeholder.
    pub(super) fn parse(
        words: &[String],
        can_fill: impl Fn(Placeholder) -> bool,
    ) -> Result<Self, CommandLineError> {
        if words.is_empty() {
            return Err(CommandLineError::Empty);
        }
        // A single word with a slash may be a path that has a space in it.
        if let [word] = words
            && word.contains(' ')
            && !word.contains('/')
        {
            return Err(CommandLineError::NotSplitIntoWords);
        }

        let words: Vec<Vec<Piece>> = words.iter().map(|word| parse_word(word)).collect();
        for piece in words.iter().flatten() {
            if let Piece::Placeholder(placeholder) = *piece
                && !can_fill(placeholder)
            {
                return Err(CommandLineError::MissingOption(placeholder));
            }
        }
        Ok(Self::Program(words))
    }

    /// Returns the datasets that `{input:DATASET}` placeholders name.
    pub(super) fn inputs(&self) -> Vec<&str> {
        let Self::Program(words) = self else {
            return Vec::new();
        };
        let mut datasets = Vec::new();
        for piece in words.iter().flatten() {
            if let Piece::Input(dataset) = piece {
                datasets.push(dataset.as_str());
            }
        }
        datasets
    }

    /// Returns the command for one run in the working directory `folder`.
    ///
    /// Each value is in the environment too, as `PLIMSOLL_OUTPUT` and so on. `PLIMSOLL_INPUTS` is
    /// the folder with a file for each input.
    pub(super) fn to_command(
        &self,
        folder: &Path,
        inputs_folder: &Path,
        values: &[(Placeholder, OsString)],
    ) -> Result<Command, JobError> {
        let words = match self {
            Self::Program(words) => words
                .iter()
                .map(|pieces| fill_word(pieces, inputs_folder, values))
                .collect(),
            Self::Shell(script) => shell::words(script)?,
        };
        let mut words = words.into_iter();

        // A bare name is looked up in `PATH`, and any other path starts from the working directory.
        let mut program = PathBuf::from(words.next().unwrap_or_default());
        if program.components().count() > 1 {
            program = folder.join(program);
        }

        let mut command = Command::new(program);
        command.args(words);
        command.current_dir(folder);
        command.env("PLIMSOLL_INPUTS", inputs_folder);
        // The program must not inherit a value that this run does not have.
        for placeholder in Placeholder::ALL {
            command.env_remove(placeholder.variable());
        }
        for (placeholder, value) in values {
            command.env(placeholder.variable(), value);
        }
        Ok(command)
    }
}

impl Placeholder {
    const ALL: [Self; 4] = [Self::Output, Self::Stream, Self::From, Self::To];

    fn name(self) -> &'static str {
        match self {
            Self::Output => "output",
            Self::Stream => "stream",
            Self::From => "from",
            Self::To => "to",
        }
    }

    fn required_option(self) -> &'static str {
        match self {
            Self::Output => "output",
            Self::Stream => "streams",
            Self::From | Self::To => "incremental",
        }
    }

    fn variable(self) -> String {
        format!("PLIMSOLL_{}", self.name().to_uppercase())
    }
}

/// Returns the path of the file that holds an input's rows.
pub(super) fn input_path(inputs_folder: &Path, dataset: &str) -> PathBuf {
    inputs_folder.join(format!("{dataset}.csv"))
}

/// Splits a word at its placeholders. Any other braces are text, as in JSON or a template.
fn parse_word(word: &str) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let mut rest = word;
    while let Some((text, after_opening)) = rest.split_once('{') {
        pieces.push(Piece::Text(text.into()));
        if let Some((name, after_closing)) = after_opening.split_once('}')
            && let Some(piece) = parse_placeholder(name)
        {
            pieces.push(piece);
            rest = after_closing;
        } else {
            pieces.push(Piece::Text("{".into()));
            rest = after_opening;
        }
    }
    pieces.push(Piece::Text(rest.into()));
    pieces
}

fn parse_placeholder(name: &str) -> Option<Piece> {
    if let Some(dataset) = name.strip_prefix(INPUT_PREFIX)
        && !dataset.contains(' ')
    {
        return Some(Piece::Input(dataset.into()));
    }
    Placeholder::ALL
        .into_iter()
        .find(|placeholder| placeholder.name() == name)
        .map(Piece::Placeholder)
}

fn fill_word(
    pieces: &[Piece],
    inputs_folder: &Path,
    values: &[(Placeholder, OsString)],
) -> OsString {
    let mut word = OsString::new();
    for piece in pieces {
        match piece {
            Piece::Text(text) => word.push(text),
            Piece::Input(dataset) => word.push(input_path(inputs_folder, dataset)),
            Piece::Placeholder(wanted) => {
                if let Some((_, value)) = values.iter().find(|(name, _)| name == wanted) {
                    word.push(value);
                }
            }
        }
    }
    word
}
