//! The whole `plimsoll` command, worker included, with one more kind of node: `identity`.
//!
//! ```sh
//! cargo run -p example-identity -- run --project examples/identity/project
//! cargo run -p example-identity -- serve --only worker --project examples/identity/project
//! ```

mod groups;
mod handler;
#[cfg(test)]
mod tests;

use std::process::ExitCode;
use std::sync::Arc;

fn registry() -> plimsoll::handler::Registry {
    let mut registry = plimsoll::registry();
    registry.register("identity", handler::Identity::new);
    registry
}

fn main() -> ExitCode {
    #[allow(clippy::disallowed_methods, reason = "main chooses the clock")]
    plimsoll_cli::main(registry(), Arc::new(plimsoll::contract::Timestamp::now))
}
