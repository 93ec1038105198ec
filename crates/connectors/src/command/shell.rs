//! Chooses the shell for a script, so that a failure anywhere in the script fails the job.
//!
//! `sh -e` is enough for most scripts. But it looks only at the last stage of a pipeline, and many
//! versions of `sh` lack the option `pipefail`. So a script with a pipeline gets another shell.

use std::ffi::OsString;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use plimsoll_contract::JobError;

/// The commands that Bash runs before a script, to make it stop when any stage of a pipeline fails.
const BASH_PRELUDE: &str = include_str!("pipefail.bash");

/// The shells to try for a script with a pipeline, best first.
static PIPELINE_SHELLS: [Shell; 3] = [
    // On some systems `sh` is Bash.
    Shell {
        program: "sh",
        options: &[],
        is_bash: true,
    },
    // These options make Bash treat backslashes in `echo`, and failures in `$(...)`, as `sh` does.
    Shell {
        program: "bash",
        options: &["-O", "xpg_echo", "-O", "inherit_errexit"],
        is_bash: true,
    },
    Shell {
        program: "sh",
        options: &["-e", "-o", "pipefail"],
        is_bash: false,
    },
];

/// Returns the program and the arguments that run the script.
pub(super) fn words(script: &str) -> Result<Vec<OsString>, JobError> {
    if cfg!(windows) {
        return Ok(vec!["cmd".into(), "/C".into(), script.into()]);
    }
    if !may_have_pipeline(script) {
        return Ok(vec!["sh".into(), "-ec".into(), script.into()]);
    }
    let Some(shell) = pipeline_shell() else {
        return Err(JobError::permanent(
            "the script has a pipeline, and this `sh` would not notice a failure in it; \
             install `bash`, or have each stage write to a file",
        ));
    };
    Ok(shell.words(script))
}

/// Returns whether the script has a single `|`. One in quotes counts, since `eval` may run it.
fn may_have_pipeline(script: &str) -> bool {
    script.replace("||", "").contains('|')
}

/// Returns the best installed shell. Only success is cached, so installing one needs no restart.
fn pipeline_shell() -> Option<&'static Shell> {
    static INSTALLED: OnceLock<&Shell> = OnceLock::new();
    if let Some(shell) = INSTALLED.get() {
        return Some(shell);
    }
    let shell = PIPELINE_SHELLS.iter().find(|shell| shell.is_installed())?;
    Some(INSTALLED.get_or_init(|| shell))
}

/// A way to start a shell that fails a pipeline if any of its stages fails.
struct Shell {
    program: &'static str,
    options: &'static [&'static str],
    /// Whether the program must be Bash, and is given the prelude.
    is_bash: bool,
}

impl Shell {
    fn is_installed(&self) -> bool {
        let probe = if self.is_bash {
            r#"test -n "${BASH_VERSINFO[0]}""#
        } else {
            ":"
        };
        Command::new(self.program)
            .args(self.options)
            .args(["-c", probe])
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()
            .is_ok_and(|status| status.success())
    }

    fn words(&self, script: &str) -> Vec<OsString> {
        let mut words = vec![OsString::from(self.program)];
        words.extend(self.options.iter().map(OsString::from));
        words.push("-c".into());
        if self.is_bash {
            // The prelude is passed as `$1`, after `sh` as `$0`. In front of the script it would
            // shift the line numbers in the script's errors.
            words.push(format!(r#"eval "$1"; shift; {script}"#).into());
            words.push("sh".into());
            words.push(BASH_PRELUDE.into());
        } else {
            words.push(script.into());
        }
        words
    }
}
