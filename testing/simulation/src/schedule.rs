//! Decides what happens, and in which order, for one seed.
//!
//! A run has two phases. First come random steps with faults. Then the faults stop, and all work
//! must finish. The invariants are checked throughout.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use fastrand::Rng;
use plimsoll_contract::{Clock, Control, JobId, Queue};
use plimsoll_quality::historic;
use plimsoll_runtime::LiveProject;
use plimsoll_store::Claim;

use crate::Result;
use crate::invariants::Inspector;
use crate::process::{Fault, Process, Task};
use crate::world::{Defect, Event, World};

const RANDOM_STEPS: u32 = 70;
/// Once the faults stop, all work must finish within this many rounds.
const MAX_ROUNDS: u32 = 40;
/// A process that is still paused after this many wakings is waiting for another process.
const MAX_WAKINGS: u32 = 30;

// The processes, by index. All but the last serve the first account.
const ORCHESTRATORS: Range<usize> = 0..2;
const WORKERS: Range<usize> = 2..5;
/// This process both orchestrates and works for the second account.
const SECOND_ACCOUNT: usize = 5;
const PROCESS_COUNT: usize = 6;

const ROUTINE_WORK: Task = Task::Work(Claim::Next(Queue::Routine));
const BACKFILL_WORK: Task = Task::Work(Claim::Next(Queue::Backfill));

/// What each round does after the faults have stopped: a process, and its task.
const ROUND: [(usize, Task); 6] = [
    (ORCHESTRATORS.start, Task::Orchestrate),
    (WORKERS.start, ROUTINE_WORK),
    (WORKERS.start, ROUTINE_WORK),
    (WORKERS.start + 1, BACKFILL_WORK),
    (SECOND_ACCOUNT, Task::Orchestrate),
    (SECOND_ACCOUNT, ROUTINE_WORK),
];

const EXTEND_EVERY_LEASE: &str =
    "UPDATE jobs SET lease_until = lease_until + 1000000000000 WHERE lease_until IS NOT NULL";

/// Runs one seed, and describes each step in `trace`. Fails if an invariant breaks.
pub(crate) fn simulate(seed: u64, defect: Option<Defect>, trace: &mut Vec<String>) -> Result<()> {
    let world = World::new(defect)?;
    let mut simulation = Simulation {
        rng: Rng::with_seed(seed),
        projects: [world.load_project(0)?, world.load_project(1)?],
        processes: Default::default(),
        inspector: Inspector::new(&world)?,
        world,
    };
    simulation.push_person()?;
    simulation.change_orders(0);
    simulation.change_orders(1);

    for _ in 0..RANDOM_STEPS {
        trace.push(simulation.random_step()?);
        simulation.inspector.inspect()?;
    }
    simulation.finish_without_faults(trace)
}

struct Simulation {
    rng: Rng,
    world: Arc<World>,
    /// One for each account.
    projects: [Arc<LiveProject>; 2],
    /// `None` is a process that has died. It starts again when it is next chosen.
    processes: [Option<Process>; PROCESS_COUNT],
    inspector: Inspector,
}

impl Simulation {
    /// Makes one thing happen, and describes it.
    fn random_step(&mut self) -> Result<String> {
        let fault = self.random_fault();
        let orchestrator = self.rng.usize(ORCHESTRATORS);
        let worker = self.rng.usize(WORKERS);
        let job = self.random_recent_job()?;
        let node = ["orders", "orders", "quality", "clean"][self.rng.usize(..4)];
        // Trouble outside does not last long.
        for trouble in [&self.world.is_disk_full, &self.world.is_source_down] {
            trouble.fetch_and(self.rng.u8(..3) > 0, Ordering::SeqCst);
        }

        match self.rng.u8(..100) {
            0..26 => self.act(orchestrator, Task::Orchestrate, fault),
            26..50 => self.act(worker, ROUTINE_WORK, fault),
            50..57 => self.act(worker, BACKFILL_WORK, fault),
            // This is a late or repeated signal. A lost one is a process that is never chosen.
            57..60 => self.act(worker, Task::Work(Claim::Job(job)), fault),
            60..64 => {
                self.act(SECOND_ACCOUNT, Task::Orchestrate, None)?;
                self.act(SECOND_ACCOUNT, ROUTINE_WORK, fault)
            }
            64..73 => Ok(self.change_orders(0)),
            73..75 => Ok(self.change_orders(1)),
            75..80 => self.push_person(),
            80..88 => Ok(self.move_clock()),
            88..93 => {
                self.inspector.stores[0].control(node, &Control::Request)?;
                Ok(format!("{node} is asked to run"))
            }
            93..95 => self.request_scan(),
            95 => {
                self.processes[worker] = None;
                Ok(format!("process {worker} is killed"))
            }
            96..98 => {
                self.world.is_disk_full.store(true, Ordering::SeqCst);
                Ok("the disk fills".into())
            }
            _ => {
                self.world.is_source_down.store(true, Ordering::SeqCst);
                Ok("the source fails".into())
            }
        }
    }

    fn random_fault(&mut self) -> Option<Fault> {
        match self.rng.u8(..16) {
            0..2 => Some(Fault::Crash(self.rng.u32(..45))),
            2 => Some(Fault::Error(self.rng.u32(..45))),
            3..6 => Some(Fault::Pause(self.rng.u32(..6))),
            _ => None,
        }
    }

    /// Picks an id near that of the last job of `orders`. It may be of no job at all.
    fn random_recent_job(&mut self) -> Result<JobId> {
        let last_job = self.inspector.stores[0].node("orders")?.last;
        let last_id = last_job.map_or(1, |job| job.id.0);
        Ok(JobId(last_id + self.rng.i64(-2..3)))
    }

    fn finish_without_faults(&mut self, trace: &mut Vec<String>) -> Result<()> {
        self.world.is_disk_full.store(false, Ordering::SeqCst);
        self.world.is_source_down.store(false, Ordering::SeqCst);
        for _ in 0..MAX_ROUNDS {
            let revision_before = self.inspector.stores[0].revision()?;
            self.run_round(trace)?;
            self.inspector.inspect()?;
            if self.inspector.has_finished()? {
                return Ok(());
            }
            // If nothing happened, the work is waiting for a schedule, a retry or a lapsed lease.
            if self.inspector.stores[0].revision()? == revision_before {
                self.world.move_clock(1800);
            }
        }
        Err("the work did not finish, though the faults had stopped".into())
    }

    /// Wakes every paused process, and then does the tasks of [`ROUND`].
    fn run_round(&mut self, trace: &mut Vec<String>) -> Result<()> {
        let paused = (0..PROCESS_COUNT).filter(|&index| self.is_paused(index));
        // A paused process ignores the task that it is given.
        let mut tasks: Vec<_> = paused.map(|index| (index, Task::Orchestrate)).collect();
        tasks.extend(ROUND);

        for (index, task) in tasks {
            // Leaving a long job frozen while the clock moves would be one more fault.
            for _ in 0..MAX_WAKINGS {
                trace.push(self.act(index, task, None)?);
                if !self.is_paused(index) {
                    break;
                }
            }
        }
        Ok(())
    }

    fn is_paused(&self, index: usize) -> bool {
        self.processes[index]
            .as_ref()
            .is_some_and(|process| process.is_paused)
    }

    /// Has one process act, and starts it first if it is not running.
    fn act(&mut self, index: usize, task: Task, fault: Option<Fault>) -> Result<String> {
        let account = usize::from(index == SECOND_ACCOUNT);
        let mut process = match self.processes[index].take() {
            Some(process) => process,
            None => Process::start(&self.world, &self.projects[account], account)?,
        };
        let action = if process.is_paused {
            self.world.plant(Defect::NoFence, EXTEND_EVERY_LEASE)?;
            "wakes".to_owned()
        } else {
            format!("{task:?}, {fault:?}")
        };

        let result = process.act(task, fault)?;
        if !process.is_dead() {
            self.processes[index] = Some(process);
        }
        Ok(format!("process {index}: {action}: {result}"))
    }

    /// Adds a few events to an account's source. The ranges are small, so that rows collide.
    fn change_orders(&mut self, account: usize) -> String {
        for _ in 0..self.rng.u8(1..5) {
            let is_deleted = self.rng.u8(..5) == 0;
            let person = format!("p{}", self.rng.u8(..4));
            let number = format!("n{}", self.rng.u8(..9));
            self.world.events()[account].push(Event {
                key: format!("o{}", self.rng.u8(..6)),
                cells: (!is_deleted).then_some(vec![person, number]),
            });
        }
        format!("the source of account {account} changes")
    }

    /// Adds a person, or deletes one who exists. The push is sent twice, as by a sender that
    /// did not hear the first answer.
    fn push_person(&mut self) -> Result<String> {
        let person = format!("p{}", self.rng.u8(..4));
        let idempotency_key = self.rng.u64(..).to_string();
        let is_deleted = self.inspector.people.remove(&person);
        if !is_deleted {
            self.inspector.people.insert(person.clone());
        }

        let body = serde_json::json!({ "id": person, "_deleted": is_deleted }).to_string();
        for _ in 0..2 {
            self.projects[0].current().push(
                &self.inspector.stores[0],
                "people",
                body.clone().into(),
                None,
                Some(&idempotency_key),
                self.world.now(),
            )?;
        }
        Ok(format!("{body} is pushed"))
    }

    fn move_clock(&mut self) -> String {
        let seconds = [5, 61, 130, 130, 400, 86_400, -45][self.rng.usize(..7)];
        self.world.move_clock(seconds);
        if seconds < 0 {
            self.inspector.forget_lapses();
        }
        format!("the clock moves by {seconds} s")
    }

    fn request_scan(&self) -> Result<String> {
        let project = self.projects[0].current();
        let force = true;
        historic::enqueue(
            &project,
            &self.inspector.stores[0],
            &["quality".into()],
            force,
        )?;
        Ok("a scan is asked for".into())
    }
}
