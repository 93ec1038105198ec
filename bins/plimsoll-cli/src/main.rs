//! The `plimsoll` command: the command line of this crate's library, with the built-in handlers
//! and the system's clock.

use std::process::ExitCode;
use std::sync::Arc;

use plimsoll::contract::Timestamp;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    #[allow(clippy::disallowed_methods, reason = "main chooses the clock")]
    let clock = Arc::new(Timestamp::now);
    plimsoll_cli::main(plimsoll::registry(), clock)
}
