//! A simulated process: a thread with its own store connection and service.
//!
//! The store calls a probe before each transaction, at each statement and after each commit. The
//! probe is where the process crashes, gets an error, or freezes until the simulation wakes it.

use std::io;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use plimsoll_runtime::LiveProject;
use plimsoll_runtime::service::Service;
use plimsoll_runtime::service::stepping::Stepper;
use plimsoll_store::{Claim, ProbePoint};
use tokio::runtime::Runtime;

use crate::Result;
use crate::world::World;

/// A task pauses at each transaction from this one on. Otherwise a scan that keeps asking for its
/// node's lock would never let the holder act.
const TRANSACTIONS_BEFORE_YIELDING: u32 = 14;

/// What a process is told to do next.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Task {
    Orchestrate,
    Work(Claim),
}

/// What goes wrong during a task. The number says how many probes pass first.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    /// The process dies: before a transaction, within one, or just after its commit.
    Crash(u32),
    /// One step fails. If that is after a commit, the answer is lost.
    Error(u32),
    /// The process freezes. Only the starts of transactions count here.
    Pause(u32),
}

/// What a process tells the simulation when it stops acting.
enum Report {
    Paused,
    /// The task has ended, as described for the trace.
    Done(String),
}

pub(crate) struct Process {
    injector: Arc<Mutex<Injector>>,
    reports: Receiver<Report>,
    /// Dropping these ends the thread.
    controls: Option<Controls>,
    thread: Option<JoinHandle<()>>,
    pub(crate) is_paused: bool,
}

struct Controls {
    tasks: Sender<Task>,
    wake: Sender<()>,
}

impl Process {
    pub(crate) fn start(
        world: &Arc<World>,
        project: &Arc<LiveProject>,
        account: usize,
    ) -> Result<Self> {
        let (report_sender, reports) = channel();
        let (wake, wake_receiver) = channel();
        let (tasks, task_receiver) = channel();
        let injector = Arc::new(Mutex::new(Injector {
            fault: None,
            is_dead: false,
            transaction_count: 0,
            reports: report_sender.clone(),
            wake: wake_receiver,
        }));

        let probe_injector = Arc::clone(&injector);
        let probe_world = Arc::clone(world);
        let store = world.open_store(account)?.with_probe(move |step| {
            lock(&probe_injector).probe(step)?;
            if step == ProbePoint::Statement && probe_world.is_disk_full.load(Ordering::SeqCst) {
                return Err(io::Error::other("database or disk is full"));
            }
            Ok(())
        });
        let service = Service::new(Arc::clone(project), Arc::new(store), world.clock());
        let mut stepper = Stepper::new(service);

        // A paused runtime's timers stand still while any of its threads is at work.
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()?;
        let thread = std::thread::Builder::new().spawn(move || {
            for task in task_receiver {
                let description = perform(task, &mut stepper, &runtime);
                // Nobody listens once the simulation is over.
                let _ = report_sender.send(Report::Done(description));
            }
        })?;
        Ok(Self {
            injector,
            reports,
            controls: Some(Controls { tasks, wake }),
            thread: Some(thread),
            is_paused: false,
        })
    }

    /// Starts a task, or wakes the process to go on with its last one if it is paused. Waits
    /// until it has finished or pauses, and describes that for the trace.
    pub(crate) fn act(&mut self, task: Task, fault: Option<Fault>) -> Result<String> {
        let controls = self.controls.as_ref().ok_or("the process has ended")?;
        if self.is_paused {
            controls.wake.send(())?;
        } else {
            let mut injector = lock(&self.injector);
            injector.fault = fault;
            injector.transaction_count = 0;
            controls.tasks.send(task)?;
        }

        let report = self.reports.recv()?;
        self.is_paused = matches!(report, Report::Paused);
        match report {
            Report::Paused => Ok("paused".into()),
            Report::Done(description) => Ok(description),
        }
    }

    pub(crate) fn is_dead(&self) -> bool {
        // A paused process holds the injector's lock.
        !self.is_paused && lock(&self.injector).is_dead
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.controls = None;
        if let Some(thread) = self.thread.take() {
            // A thread that has panicked has already printed why.
            let _ = thread.join();
        }
    }
}

/// Does one task, and describes how it ended.
fn perform(task: Task, stepper: &mut Stepper, runtime: &Runtime) -> String {
    let ended_job = match task {
        Task::Orchestrate => runtime.block_on(stepper.orchestrate()).map(|()| None),
        Task::Work(claim) => runtime.block_on(stepper.work(claim)),
    };
    match ended_job {
        Ok(Some(job)) => format!("job {} of {} is {}", job.id, job.spec.node, job.status),
        Ok(None) => "done".into(),
        Err(_) => "the store failed".into(),
    }
}

/// Decides at each probe whether a process goes on.
struct Injector {
    fault: Option<Fault>,
    is_dead: bool,
    /// How many transactions the current task has begun.
    transaction_count: u32,
    reports: Sender<Report>,
    wake: Receiver<()>,
}

impl Injector {
    fn probe(&mut self, step: ProbePoint) -> io::Result<()> {
        let is_begin = step == ProbePoint::Begin;
        if is_begin {
            self.transaction_count += 1;
        }
        let must_yield = is_begin && self.transaction_count >= TRANSACTIONS_BEFORE_YIELDING;
        match self.take_due_fault(is_begin) {
            Some(Fault::Crash(_)) => self.is_dead = true,
            Some(Fault::Error(_)) => return Err(io::Error::other("an injected error")),
            Some(Fault::Pause(_)) => self.pause(),
            None if must_yield && !self.is_dead => self.pause(),
            None => {}
        }
        if self.is_dead {
            return Err(io::Error::other("its process has died"));
        }
        Ok(())
    }

    /// Counts one probe off the pending fault, and returns the fault when its turn has come.
    fn take_due_fault(&mut self, is_begin: bool) -> Option<Fault> {
        let remaining = match self.fault.as_mut()? {
            Fault::Pause(_) if !is_begin => return None,
            Fault::Crash(remaining) | Fault::Error(remaining) | Fault::Pause(remaining) => {
                remaining
            }
        };
        if *remaining > 0 {
            *remaining -= 1;
            return None;
        }
        self.fault.take()
    }

    /// Blocks until the simulation wakes the process. It then pauses at its next transaction again.
    fn pause(&mut self) {
        self.transaction_count = TRANSACTIONS_BEFORE_YIELDING - 1;
        let is_woken = self.reports.send(Report::Paused).is_ok() && self.wake.recv().is_ok();
        self.is_dead |= !is_woken;
    }
}

fn lock(injector: &Mutex<Injector>) -> MutexGuard<'_, Injector> {
    injector.lock().unwrap_or_else(PoisonError::into_inner)
}
