//! Runs each job in a child process, so that whatever befalls it befalls no other. A child that does well is kept.
//!
//! A child gets a line of JSON for each job. All that it prints goes to the job's log, up to the line with its answer.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;

use async_trait::async_trait;
use plimsoll_contract::{Job, JobError, Queue};
use plimsoll_handler::describe_exit;
use plimsoll_store::{LOG_LINES, Store};
use tokio::sync::mpsc;

use super::child::{ANSWER, CHILD_COMMAND, Order};
use super::process::{LOG_FORMAT, LOGS_JSON};
use crate::launcher::TEND;
use crate::planner::on_store;
use crate::{Launcher, Project, os};

/// A child that has done so many jobs, or holds so much memory, is replaced. That bounds any leak.
const MAX_JOBS: u32 = 10_000;
const MAX_IDLE_BYTES: u64 = 256 << 20;
const MAX_LINE_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub(super) struct Pool(Mutex<Vec<Child>>);

struct Child {
    process: Option<std::process::Child>,
    orders: std::sync::mpsc::Sender<String>,
    lines: mpsc::Receiver<String>,
    queue: Queue,
    /// The version of the project that it has. It is kept for no other.
    project: Weak<Project>,
    jobs: u32,
}

impl Pool {
    pub(super) fn launcher(
        self: &Arc<Self>,
        project: &Arc<Project>,
        store: &Arc<dyn Store>,
        part: Option<u64>,
    ) -> Arc<dyn Launcher> {
        Arc::new(InChild {
            pool: Arc::clone(self),
            project: Arc::clone(project),
            store: Arc::clone(store),
            part,
        })
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Child>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&self, project: &Arc<Project>, queue: Queue) -> io::Result<Child> {
        let mut idle = self.idle();
        idle.retain(|child| {
            child.project.ptr_eq(&Arc::downgrade(project)) && !child.lines.is_closed()
        });
        let kept = idle
            .iter()
            .rposition(|child| child.queue == queue)
            .map(|at| idle.remove(at));
        drop(idle);
        kept.map_or_else(|| Child::start(project, queue), Ok)
    }
}

impl Child {
    fn start(project: &Arc<Project>, queue: Queue) -> io::Result<Self> {
        let mut command = project
            .workers
            .command
            .first()
            .map_or_else(os::this_program, |program| Ok(Command::new(program)))?;
        // One pipe keeps the answer behind all that was printed before it.
        let (printed, writer) = io::pipe()?;
        command
            .args(project.workers.command.iter().skip(1))
            .arg(CHILD_COMMAND)
            .envs(
                LOGS_JSON
                    .load(Ordering::Relaxed)
                    .then_some((LOG_FORMAT, "json")),
            );
        command
            .stdin(Stdio::piped())
            .stdout(writer.try_clone()?)
            .stderr(writer);
        let mut process = os::spawn_group(&mut command, queue == Queue::Backfill)?;
        let (stdin, (orders, unsent), (sender, lines)) = (
            process.stdin.take(),
            std::sync::mpsc::channel::<String>(),
            mpsc::channel(LOG_LINES),
        );
        let child = Self {
            process: Some(process),
            orders,
            lines,
            queue,
            project: Arc::downgrade(project),
            jobs: 0,
        };
        let mut stdin = stdin.ok_or(io::ErrorKind::BrokenPipe)?;
        thread::Builder::new().spawn(move || {
            unsent
                .iter()
                .try_for_each(|order| writeln!(stdin, "{order}"))
        })?;
        thread::Builder::new().spawn(move || {
            let (mut printed, mut line) = (BufReader::new(printed), Vec::new());
            while printed
                .by_ref()
                .take(MAX_LINE_BYTES)
                .read_until(b'\n', &mut line)
                .is_ok_and(|length| length > 0)
                && sender
                    .blocking_send(String::from_utf8_lossy(&line).trim_end().into())
                    .is_ok()
            {
                line.clear();
            }
        })?;
        Ok(child)
    }

    fn resident_bytes(&self) -> u64 {
        self.process
            .as_ref()
            .map_or(0, |process| os::resident_bytes(process.id()))
    }

    fn kill(&mut self) -> Option<std::process::ExitStatus> {
        os::kill_group(&mut self.process.take()?).ok()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
    }
}

struct InChild {
    pool: Arc<Pool>,
    project: Arc<Project>,
    store: Arc<dyn Store>,
    /// Set if it is for only this part of a job.
    part: Option<u64>,
}

#[async_trait]
impl Launcher for InChild {
    async fn launch(&self, job: Job) -> Result<(), JobError> {
        let child = self.pool.take(&self.project, job.spec.queue());
        let mut child = child.map_err(|error| {
            JobError::temporary(format!("no process could be started for it: {error}"))
        })?;
        let order = Order {
            project: (child.jobs == 0).then(|| self.project.snapshot.clone()),
            job: job.clone(),
            part: self.part,
        };
        // If the child has gone, the end of its output says so.
        let _ = child
            .orders
            .send(serde_json::to_string(&order).map_err(JobError::permanent)?);
        child.jobs += 1;
        let mut log = Vec::new();
        let answer = self.listen(&mut child, &job, &mut log).await;
        // After a failure, threads or programs that the job started may still be at work.
        if answer.is_ok() && child.jobs < MAX_JOBS && child.resident_bytes() < MAX_IDLE_BYTES {
            self.pool.idle().push(child);
        } else {
            drop(child);
        }
        self.store_log(&job, log).await;
        answer
    }
}

impl InChild {
    async fn listen(
        &self,
        child: &mut Child,
        job: &Job,
        log: &mut Vec<String>,
    ) -> Result<(), JobError> {
        let (limit, mut last_words) = (
            self.project
                .limits(&job.spec.node)
                .memory(&self.project.workers),
            String::new(),
        );
        let (mut ticks, mut stored) = (tokio::time::interval(TEND), tokio::task::JoinSet::new());
        ticks.reset();
        loop {
            let line = tokio::select! {
                line = child.lines.recv() => line,
                _ = ticks.tick() => {
                    if child.resident_bytes() > limit.0 {
                        return Err(JobError::permanent(format!("it used more than its `memory` of {limit}")));
                    }
                    // Not awaited: the child may hold the store's lock, and its memory must still be watched.
                    if !log.is_empty() && (stored.try_join_next().is_some() || stored.is_empty()) {
                        stored.spawn(self.store_log(job, std::mem::take(log)));
                    }
                    continue;
                }
            };
            let Some(line) = line else {
                let error = child.kill().map_or_else(
                    || JobError::interrupted("its process was lost"),
                    |status| describe_exit("its process", status),
                );
                return Err(error.reworded(|how| {
                    if last_words.is_empty() {
                        how.into()
                    } else {
                        format!("{how}: {last_words}")
                    }
                }));
            };
            match line.strip_prefix(ANSWER) {
                Some(answer) => {
                    stored.join_all().await;
                    return serde_json::from_str(answer).map_err(JobError::permanent)?;
                }
                None if line.is_empty() => {}
                None => {
                    let line = self.project.snapshot.redact(&line);
                    last_words = line.chars().take(300).collect();
                    log.drain(
                        ..if log.len() >= 2 * LOG_LINES {
                            LOG_LINES
                        } else {
                            0
                        },
                    );
                    log.push(line);
                }
            }
        }
    }

    fn store_log(&self, job: &Job, lines: Vec<String>) -> impl Future<Output = ()> + use<> {
        let (store, id) = (Arc::clone(&self.store), job.id);
        async move {
            if !lines.is_empty()
                && let Err(error) = on_store(&store, move |store| store.log(id, &lines)).await
            {
                tracing::warn!(job = %id, %error, "part of the log is lost");
            }
        }
    }
}
