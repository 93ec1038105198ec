//! Runs each job in a child process, so that a crash, a hang or too much memory fails that job
//! alone. A child whose job has succeeded goes back to a pool, for the next job.
//!
//! This is the parent's side. The child's side, and what passes between them, is in
//! [`child`](super::child).

use std::io::{self, BufRead, BufReader, PipeReader, Read, Write};
use std::process::{self, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::{self, Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::{mem, thread};

use async_trait::async_trait;
use plimsoll_contract::{Job, JobError, JobId, Queue};
use plimsoll_handler::describe_exit;
use plimsoll_store::{MAX_LOG_LINES, Store};
use tokio::sync::mpsc;
use tokio::task::{JoinSet, spawn_blocking};

use super::child::{ANSWER_PREFIX, CHILD_COMMAND, JobRequest};
use super::logging;
use super::os::{self, Priority};
use crate::job::{MONITOR_INTERVAL, append_log};
use crate::{Launcher, Project};

/// A child is replaced after this many jobs, which bounds any leak.
const MAX_JOBS_PER_CHILD: u32 = 10_000;
/// A child is replaced if it still holds this much memory after a job.
const MAX_IDLE_BYTES: u64 = 256 << 20;
/// A longer line of output is split.
const MAX_LINE_BYTES: u64 = 1 << 20;
/// How much of a dead child's last line goes into its job's error.
const MAX_LAST_LINE_CHARS: usize = 300;

/// Runs a job, or one part of it, in a child from the pool.
pub(super) struct ChildLauncher {
    pub(super) pool: Arc<ChildPool>,
    pub(super) project: Arc<Project>,
    pub(super) store: Arc<dyn Store>,
    /// The number of the part to do, if this is not for the whole job.
    pub(super) part: Option<u64>,
}

#[async_trait]
impl Launcher for ChildLauncher {
    async fn launch(&self, job: Job) -> Result<(), JobError> {
        let child = self.acquire_child(job.spec.queue()).await;
        let mut child = child.map_err(|error| {
            JobError::temporary(format!("no process could be started for it: {error}"))
        })?;

        let is_first_job = child.job_count == 0;
        let request = JobRequest {
            project: is_first_job.then(|| self.project.snapshot.clone()),
            job: job.clone(),
            part: self.part,
        };
        let request = serde_json::to_string(&request).map_err(JobError::permanent)?;
        // If the child has gone, the end of its output says so.
        let _ = child.requests.send(request);
        child.job_count += 1;

        let mut log = Vec::new();
        let answer = self.wait_for_answer(&mut child, &job, &mut log).await;
        self.release_child(child, &answer).await;
        append_log(&self.store, job.id, log).await;
        answer
    }
}

impl ChildLauncher {
    /// Takes a child from the pool on a blocking thread, since that may start or kill processes.
    async fn acquire_child(&self, queue: Queue) -> io::Result<Child> {
        let pool = Arc::clone(&self.pool);
        let project = Arc::clone(&self.project);
        spawn_blocking(move || pool.take_or_start(&project, queue)).await?
    }

    /// Returns a child to the pool, or kills it and waits for its end.
    async fn release_child(&self, child: Child, answer: &Result<(), JobError>) {
        let pool = Arc::clone(&self.pool);
        // After a failure, threads or programs that the job started may still be at work.
        let has_succeeded = answer.is_ok();
        let release = spawn_blocking(move || {
            if has_succeeded && child.is_reusable() {
                pool.lock_idle().push(child);
            }
        });
        // Even if the task is lost, dropping it kills the child.
        let _ = release.await;
    }

    /// Reads the child's output up to its answer, and watches its memory meanwhile.
    ///
    /// `log` is left with the lines that have not been stored.
    async fn wait_for_answer(
        &self,
        child: &mut Child,
        job: &Job,
        log: &mut Vec<String>,
    ) -> Result<(), JobError> {
        let limits = self.project.limits(&job.spec.node);
        let memory_limit = limits.memory(&self.project.workers);
        let mut last_line = String::new();
        let mut log_writes = JoinSet::new();
        let mut ticks = tokio::time::interval(MONITOR_INTERVAL);
        // The first tick would otherwise come at once.
        ticks.reset();

        loop {
            let line = tokio::select! {
                line = child.output.recv() => line,
                _ = ticks.tick() => {
                    if child.measure_memory().await > memory_limit.0 {
                        let message = format!("it used more than its `memory` of {memory_limit}");
                        return Err(JobError::permanent(message));
                    }
                    self.start_log_write(job.id, log, &mut log_writes);
                    continue;
                }
            };
            let Some(line) = line else {
                return Err(describe_death(child.kill(), &last_line));
            };

            if let Some(answer) = line.strip_prefix(ANSWER_PREFIX) {
                log_writes.join_all().await;
                return serde_json::from_str(answer).map_err(JobError::permanent)?;
            }
            if !line.is_empty() {
                let line = self.project.redact(&line);
                last_line = line.chars().take(MAX_LAST_LINE_CHARS).collect();
                push_log_line(log, line);
            }
        }
    }

    /// Starts to store the log's lines, unless the write before has yet to end.
    ///
    /// The write is not awaited: the child may hold the store's lock, and its memory must still be
    /// watched.
    fn start_log_write(&self, job: JobId, log: &mut Vec<String>, writes: &mut JoinSet<()>) {
        if log.is_empty() {
            return;
        }
        let is_idle = writes.try_join_next().is_some() || writes.is_empty();
        if is_idle {
            let store = Arc::clone(&self.store);
            let lines = mem::take(log);
            writes.spawn(async move { append_log(&store, job, lines).await });
        }
    }
}

/// Adds a line to those that wait to be stored. The store keeps only a job's last lines, so the
/// older ones are dropped here too, a batch at a time.
fn push_log_line(log: &mut Vec<String>, line: String) {
    if log.len() >= 2 * MAX_LOG_LINES {
        log.drain(..MAX_LOG_LINES);
    }
    log.push(line);
}

/// Returns the error for a child whose output ended without an answer.
fn describe_death(status: Option<ExitStatus>, last_line: &str) -> JobError {
    let error = match status {
        Some(status) => describe_exit("its process", status),
        None => JobError::interrupted("its process was lost"),
    };
    if last_line.is_empty() {
        return error;
    }
    error.map_message(|message| format!("{message}: {last_line}"))
}

/// The children that wait for a job.
#[derive(Default)]
pub(super) struct ChildPool {
    idle: Mutex<Vec<Child>>,
}

impl ChildPool {
    /// Takes the most recently used child that suits this project and queue, or starts one.
    fn take_or_start(&self, project: &Arc<Project>, queue: Queue) -> io::Result<Child> {
        let current_project = Arc::downgrade(project);
        let mut idle = self.lock_idle();
        idle.retain(|child| child.project.ptr_eq(&current_project) && !child.output.is_closed());
        if let Some(index) = idle.iter().rposition(|child| child.queue == queue) {
            return Ok(idle.remove(index));
        }
        drop(idle);
        Child::start(project, queue)
    }

    fn lock_idle(&self) -> MutexGuard<'_, Vec<Child>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A child process. Dropping it kills the process, and all that the process has started.
struct Child {
    /// This is `None` once the process has been killed.
    process: Option<process::Child>,
    /// Lines for the child's standard input.
    requests: sync::mpsc::Sender<String>,
    /// Lines from the child's standard output and standard error.
    output: mpsc::Receiver<String>,
    /// The queue whose jobs the child does, which decides its priority.
    queue: Queue,
    /// The version of the project that the child has. It does jobs for no other.
    project: Weak<Project>,
    job_count: u32,
}

impl Child {
    fn start(project: &Arc<Project>, queue: Queue) -> io::Result<Self> {
        let mut command = child_command(project)?;
        // With one pipe for both streams, the answer comes after all that was printed before it.
        let (pipe_reader, pipe_writer) = io::pipe()?;
        command
            .stdin(Stdio::piped())
            .stdout(pipe_writer.try_clone()?)
            .stderr(pipe_writer);
        let priority = match queue {
            Queue::Routine => Priority::Normal,
            Queue::Backfill => Priority::Low,
        };
        let mut process = os::spawn_group(&mut command, priority)?;
        let stdin = process.stdin.take();

        // The child is built before anything else can fail, so that an error kills the process.
        let (requests, request_receiver) = sync::mpsc::channel();
        let (output_sender, output) = mpsc::channel(MAX_LOG_LINES);
        let child = Self {
            process: Some(process),
            requests,
            output,
            queue,
            project: Arc::downgrade(project),
            job_count: 0,
        };
        let stdin = stdin.ok_or(io::ErrorKind::BrokenPipe)?;
        thread::Builder::new().spawn(move || write_requests(request_receiver, stdin))?;
        thread::Builder::new().spawn(move || read_output(pipe_reader, &output_sender))?;
        Ok(child)
    }

    fn is_reusable(&self) -> bool {
        self.job_count < MAX_JOBS_PER_CHILD && self.resident_bytes() < MAX_IDLE_BYTES
    }

    /// Measures on a blocking thread, since that reads a file for each descendant process.
    async fn measure_memory(&self) -> u64 {
        let Some(id) = self.process.as_ref().map(process::Child::id) else {
            return 0;
        };
        // The task is lost only when the runtime shuts down.
        let measured = spawn_blocking(move || os::resident_bytes(id)).await;
        measured.unwrap_or(0)
    }

    fn resident_bytes(&self) -> u64 {
        match &self.process {
            Some(process) => os::resident_bytes(process.id()),
            None => 0,
        }
    }

    /// Kills the process, and returns how it ended. Returns `None` if that cannot be found out.
    fn kill(&mut self) -> Option<ExitStatus> {
        let mut process = self.process.take()?;
        os::kill_group(&mut process).ok()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Returns the command that starts a child: the project's `workers.command`, or else this program.
fn child_command(project: &Project) -> io::Result<Command> {
    let mut command = match project.workers.command.first() {
        Some(program) => Command::new(program),
        None => os::this_program()?,
    };
    command.args(project.workers.command.iter().skip(1));
    command.arg(CHILD_COMMAND);
    logging::pass_format_to_child(&mut command);
    Ok(command)
}

/// Writes each request to a child, until the child is dropped or has died.
fn write_requests(requests: sync::mpsc::Receiver<String>, mut stdin: ChildStdin) {
    for request in requests {
        if writeln!(stdin, "{request}").is_err() {
            return;
        }
    }
}

/// Passes on each line that a child prints, until its output ends or the child is dropped.
fn read_output(pipe: PipeReader, lines: &mpsc::Sender<String>) {
    let mut reader = BufReader::new(pipe);
    let mut bytes = Vec::new();
    loop {
        bytes.clear();
        let read = reader
            .by_ref()
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut bytes);
        if matches!(read, Ok(0) | Err(_)) {
            return;
        }
        let line = String::from_utf8_lossy(&bytes).trim_end().to_owned();
        if lines.blocking_send(line).is_err() {
            return;
        }
    }
}
