//! `plimsoll cancel`: stops a job.

use std::io::Write;

use anyhow::Result;
use plimsoll::contract::{JobId, JobStatus};
use plimsoll::operations::{CancelMode, JobReport};

use super::Exit;
use crate::context::Context;
use crate::output::write_json;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The id of the job, as `plimsoll jobs` lists it
    job: i64,
    /// Ask the job to stop, and do not wait until it has
    #[arg(long)]
    detach: bool,
}

pub(super) fn execute(args: &Args, context: &mut Context<'_>) -> Result<Exit> {
    let mode = if args.detach {
        CancelMode::Detach
    } else {
        CancelMode::Wait
    };
    let workspace = context.open_for_store()?;
    let job = workspace.cancel_job(JobId(args.job), mode)?;

    let subject = format!("Job {} of {}", job.id, job.spec.node);
    if context.wants_json() {
        write_json(&mut context.out, &JobReport::from_job(&job))?;
    } else if job.status == JobStatus::Running {
        writeln!(context.out, "{subject} has been asked to stop.")?;
    } else {
        writeln!(context.out, "{subject} ended as {}.", job.status)?;
    }

    let came_too_late = job.status.is_success();
    Ok(Exit::success_if(!came_too_late))
}
