//! Chooses the shell for a script, so that a failure anywhere in it fails the job.
//!
//! `sh -e` looks only at the last stage of a pipeline, and many a `sh` lacks the option `pipefail`.

use std::ffi::OsString;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use plimsoll_contract::JobError;

const BASH_PRELUDE: &str = include_str!("pipefail.bash");

/// A shell that can fail a pipeline for any of its stages.
struct Shell {
    /// The program and its options.
    words: &'static [&'static str],
    is_bash: bool,
}

/// The best first. `sh` is Bash on some systems. Elsewhere the options make Bash treat backslashes in `echo`,
/// and failures within `$(...)`, as their `sh` does.
static SHELLS: [Shell; 3] = [
    Shell {
        words: &["sh"],
        is_bash: true,
    },
    Shell {
        words: &["bash", "-O", "xpg_echo", "-O", "inherit_errexit"],
        is_bash: true,
    },
    Shell {
        words: &["sh", "-e", "-o", "pipefail"],
        is_bash: false,
    },
];

impl Shell {
    fn is_installed(&self) -> bool {
        let test = if self.is_bash {
            r#"test -n "${BASH_VERSINFO[0]}""#
        } else {
            ":"
        };
        let mut command = Command::new(self.words[0]);
        command.args(&self.words[1..]).args(["-c", test]);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command.status().is_ok_and(|status| status.success())
    }

    fn running(&self, script: &str) -> Vec<OsString> {
        let mut words = Vec::from_iter(self.words.iter().map(OsString::from));
        words.push("-c".into());
        if self.is_bash {
            // As an argument, the prelude does not shift the line numbers in the script's errors.
            words.extend(
                [
                    &format!(r#"eval "$1"; shift; {script}"#),
                    "sh",
                    BASH_PRELUDE,
                ]
                .map(OsString::from),
            );
        } else {
            words.push(script.into());
        }
        words
    }
}

/// The program and arguments that run the script.
pub(super) fn words(script: &str) -> Result<Vec<OsString>, JobError> {
    static INSTALLED: OnceLock<&Shell> = OnceLock::new();
    if cfg!(windows) {
        return Ok(["cmd", "/C", script].map(Into::into).into());
    }
    if !may_have_pipeline(script) {
        return Ok(["sh", "-ec", script].map(Into::into).into());
    }
    let shell = INSTALLED
        .get()
        .copied()
        .or_else(|| SHELLS.iter().find(|shell| shell.is_installed()));
    let shell = shell.ok_or_else(|| {
        JobError::permanent(
            "the script has a pipeline, and this `sh` would not notice a failure in it; \
             install `bash`, or have each stage write to a file",
        )
    })?;
    Ok(INSTALLED.get_or_init(|| shell).running(script))
}

/// A `|` in quotes counts too, since `eval` may yet run it.
fn may_have_pipeline(script: &str) -> bool {
    script.replace("||", "").contains('|')
}
