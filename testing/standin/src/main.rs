//! `plimsoll-standin VALVES [--valves-only]` serves a generated estate until its standard input ends. It prints its URL.
#![allow(
    clippy::print_stdout,
    clippy::disallowed_methods,
    reason = "it is a program's `main`"
)]

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (server, args) = (
        plimsoll_standin::StandIn::empty()?,
        Vec::from_iter(std::env::args().skip(1)),
    );
    server.state().estate(
        args.first().map_or(Ok(1000), |count| count.parse())?,
        args.len() < 2,
    );
    server.state().hook = Some(Box::new(|state, _, _| {
        state.streams.now_ms = jiff::Timestamp::now().as_millisecond()
    }));
    println!("{}", server.url());
    Ok(std::io::copy(&mut std::io::stdin(), &mut std::io::sink()).map(drop)?)
}
