//! `plimsoll resume`: undoes a pause, and reactivates a source's stopped streams.

use anyhow::Result;

use super::Exit;
use super::pause::print_pause_state;
use crate::context::Context;
use crate::output::log;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The name of the node
    node: String,
    /// Reactivate only this stream, and leave any pause in place
    #[arg(long, value_name = "NAME")]
    stream: Option<String>,
}

pub(super) fn execute(args: &Args, context: &mut Context<'_>) -> Result<Exit> {
    let state = context.open()?.resume(&args.node, args.stream.as_deref())?;
    for stream in &state.reactivated_streams {
        log::info(format_args!("the stream `{stream}` is reactivated"));
    }
    print_pause_state(&args.node, &state, context)
}
