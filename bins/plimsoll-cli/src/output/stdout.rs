//! Standard output that tolerates a closed pipe.

use std::io::{self, BufWriter, StdoutLock, Write};

const BUFFER_BYTES: usize = 64 * 1024;

/// Where a command writes its results.
pub(crate) type Output = BufWriter<PipeTolerantStdout>;

/// Locks standard output until the result is dropped.
pub(crate) fn stdout() -> Output {
    let stdout = PipeTolerantStdout {
        open_pipe: Some(io::stdout().lock()),
    };
    BufWriter::with_capacity(BUFFER_BYTES, stdout)
}

/// Standard output, which discards what is written once its reader has gone.
///
/// A command that is piped into `head` can then finish, and its exit status still tells the
/// verdict.
pub(crate) struct PipeTolerantStdout {
    open_pipe: Option<StdoutLock<'static>>,
}

impl PipeTolerantStdout {
    fn if_open(
        &mut self,
        action: impl FnOnce(&mut StdoutLock<'static>) -> io::Result<()>,
    ) -> io::Result<()> {
        let Some(pipe) = &mut self.open_pipe else {
            return Ok(());
        };
        match action(pipe) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                self.open_pipe = None;
                Ok(())
            }
            result => result,
        }
    }
}

impl Write for PipeTolerantStdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.if_open(|pipe| pipe.write_all(bytes))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.if_open(Write::flush)
    }
}
