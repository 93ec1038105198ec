//! The `plimsoll` command.

use std::process::ExitCode;
use std::sync::Arc;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    #[allow(clippy::disallowed_methods, reason = "main chooses the clock")]
    plimsoll_cli::main(
        plimsoll::registry(),
        Arc::new(plimsoll::contract::Timestamp::now),
    )
}
