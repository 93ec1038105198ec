//! A command line. A value only ever fills in one argument, or one variable: nothing that it holds is run.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use plimsoll_contract::JobError;

use super::shell;

/// What may stand in braces beside `input:DATASET`, and the option that each needs.
const SLOTS: [(&str, &str); 4] = [
    ("output", "output"),
    ("stream", "streams"),
    ("from", "incremental"),
    ("to", "incremental"),
];
const INPUT: &str = "input:";

pub(super) enum Line {
    Program(Vec<Vec<Piece>>),
    Shell(String),
}

pub(super) enum Piece {
    Text(String),
    Slot(String),
}

impl Line {
    /// `has` says whether the node can fill a slot. Other braces are text, as in JSON or a template.
    pub(super) fn program(words: Vec<String>, has: impl Fn(&str) -> bool) -> Result<Self, String> {
        match &words[..] {
            [] => return Err("name a program".into()),
            [only] if only.contains(' ') && !only.contains('/') => {
                return Err(
                    "list the program and each argument apart, as in `[dbt, run]`, or use `shell`"
                        .into(),
                );
            }
            _ => {}
        }
        let cut = |word: &String| {
            let (mut pieces, mut rest) = (Vec::new(), word.as_str());
            while let Some((before, after)) = rest.split_once('{') {
                let is_slot = |name: &str| {
                    name.starts_with(INPUT) && !name.contains(' ')
                        || SLOTS.iter().any(|(slot, _)| *slot == name)
                };
                let slot = after.split_once('}').filter(|(name, _)| is_slot(name));
                if let Some((slot, option)) = SLOTS
                    .iter()
                    .find(|(own, _)| slot.is_some_and(|(name, _)| name == *own && !has(name)))
                {
                    return Err(format!("`{{{slot}}}` needs the option `{option}`"));
                }
                pieces.extend([
                    Piece::Text(before.into()),
                    slot.map_or(Piece::Text("{".into()), |(name, _)| {
                        Piece::Slot(name.into())
                    }),
                ]);
                rest = slot.map_or(after, |(_, rest)| rest);
            }
            pieces.push(Piece::Text(rest.into()));
            Ok(pieces)
        };
        words
            .iter()
            .map(cut)
            .collect::<Result<_, _>>()
            .map(Self::Program)
    }

    /// The datasets that it names.
    pub(super) fn inputs(&self) -> impl Iterator<Item = &str> {
        let words = if let Self::Program(words) = self {
            &words[..]
        } else {
            &[]
        };
        words.iter().flatten().filter_map(|piece| {
            if let Piece::Slot(name) = piece {
                name.strip_prefix(INPUT)
            } else {
                None
            }
        })
    }

    /// Each value is in the environment too, as `PLIMSOLL_{SLOT}`. `inputs` is the folder with a file for each input.
    pub(super) fn command(
        &self,
        folder: &Path,
        inputs: &Path,
        values: &[(&str, OsString)],
    ) -> Result<Command, JobError> {
        let fill = |piece: &Piece| match piece {
            Piece::Text(text) => text.into(),
            Piece::Slot(name) => match name.strip_prefix(INPUT) {
                Some(dataset) => inputs.join(format!("{dataset}.csv")).into(),
                None => values
                    .iter()
                    .find(|(own, _)| own == name)
                    .map(|(_, value)| value.clone())
                    .unwrap_or_default(),
            },
        };
        let words: Vec<OsString> = match self {
            Self::Program(words) => words
                .iter()
                .map(|word| word.iter().map(fill).collect())
                .collect(),
            Self::Shell(script) => shell::words(script)?,
        };
        let program = Path::new(words.first().map_or(OsStr::new(""), OsString::as_os_str));
        let mut command = Command::new(if program.components().count() > 1 {
            folder.join(program)
        } else {
            program.into()
        });
        command
            .args(words.iter().skip(1))
            .current_dir(folder)
            .env("PLIMSOLL_INPUTS", inputs);
        for (slot, _) in SLOTS {
            command.env_remove(format!("PLIMSOLL_{}", slot.to_uppercase()));
        }
        command.envs(
            values
                .iter()
                .map(|(name, value)| (format!("PLIMSOLL_{}", name.to_uppercase()), value)),
        );
        Ok(command)
    }
}
