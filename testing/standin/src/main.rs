//! `plimsoll-standin VALVES [--valves-only]` serves a generated estate, and prints its URL.
//!
//! It runs until its standard input ends.
#![allow(
    clippy::print_stdout,
    clippy::disallowed_methods,
    reason = "it is a program's `main`"
)]

use std::io;

use plimsoll_standin::StandIn;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let valve_count = args.next().map_or(Ok(1000), |count| count.parse())?;
    let has_neighbours = args.next().is_none();

    let server = StandIn::empty()?;
    server.state().estate(valve_count, has_neighbours);
    server.state().hook = Some(Box::new(|state, _, _| {
        state.streams.now_ms = jiff::Timestamp::now().as_millisecond();
    }));
    println!("{}", server.url());

    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}
