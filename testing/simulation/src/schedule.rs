//! What happens, and in which order, for one seed.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use fastrand::Rng;
use plimsoll_contract::{Clock, Control, JobId, Queue};
use plimsoll_quality::historic;
use plimsoll_runtime::LiveProject;
use plimsoll_store::Claim;

use crate::Result;
use crate::estate::{Defect, World};
use crate::invariants::Inspector;
use crate::process::{Fault, Process, Task};

const STEPS: u32 = 70;
/// Once faults stop, all work must finish within so many rounds.
const ROUNDS: u32 = 40;
/// In a round, a process that is still paused after so many transactions is waiting for another.
const WAKINGS: u32 = 30;
/// The account of each. The first two orchestrate, the next three work, and the last does both.
const PROCESSES: [usize; 6] = [0, 0, 0, 0, 0, 1];

struct Simulation {
    rng: Rng,
    world: Arc<World>,
    projects: [Arc<LiveProject>; 2],
    processes: [Option<Process>; 6],
    inspector: Inspector,
}

pub(crate) fn simulate(seed: u64, defect: Option<Defect>, trace: &mut Vec<String>) -> Result<()> {
    let world = World::new(defect)?;
    let mut own = Simulation {
        rng: Rng::with_seed(seed),
        projects: [world.project(0)?, world.project(1)?],
        processes: Default::default(),
        inspector: Inspector::new(&world)?,
        world,
    };
    own.push()
        .and_then(|_| own.event(0))
        .and_then(|_| own.event(1))?;
    for _ in 0..STEPS {
        trace.push(own.step()?);
        own.inspector.inspect()?;
    }
    [&own.world.is_disk_full, &own.world.is_source_down]
        .iter()
        .for_each(|flag| flag.store(false, Ordering::SeqCst));
    for _ in 0..ROUNDS {
        let work = |queue| Task::Work(Claim::Next(queue));
        let mut tasks = Vec::from_iter(
            (0..PROCESSES.len())
                .filter(|&at| own.is_paused(at))
                .map(|at| (at, Task::Orchestrate)),
        );
        tasks.extend([
            (0, Task::Orchestrate),
            (2, work(Queue::Routine)),
            (2, work(Queue::Routine)),
            (3, work(Queue::Backfill)),
            (5, Task::Orchestrate),
            (5, work(Queue::Routine)),
        ]);
        let before = own.inspector.stores[0].revision()?;
        for (at, task) in tasks {
            // To leave a long job frozen while the clock moves would be one more fault.
            for _ in 0..WAKINGS {
                trace.push(own.act(at, task, None)?);
                if !own.is_paused(at) {
                    break;
                }
            }
        }
        own.inspector.inspect()?;
        if own.inspector.has_finished()? {
            return Ok(());
        } else if own.inspector.stores[0].revision()? == before {
            own.world.seconds.fetch_add(1800, Ordering::SeqCst);
        }
    }
    Err("the work did not finish, though the faults had stopped".into())
}

impl Simulation {
    fn is_paused(&self, at: usize) -> bool {
        self.processes[at].as_ref().is_some_and(|own| own.is_paused)
    }

    fn step(&mut self) -> Result<String> {
        let (rng, store) = (&mut self.rng, &self.inspector.stores[0]);
        let fault = match rng.u8(..16) {
            0 | 1 => Some(Fault::Crash(rng.u32(..45))),
            2 => Some(Fault::Error(rng.u32(..45))),
            3..=5 => Some(Fault::Pause(rng.u32(..6))),
            _ => None,
        };
        let (orchestrator, worker, job) = (
            rng.usize(0..2),
            rng.usize(2..5),
            JobId(store.node("orders")?.last.map_or(1, |own| own.id.0) + rng.i64(-2..3)),
        );
        let node = ["orders", "orders", "quality", "clean"][rng.usize(..4)];
        // Trouble outside does not last long.
        for flag in [&self.world.is_disk_full, &self.world.is_source_down] {
            flag.fetch_and(rng.u8(..3) > 0, Ordering::SeqCst);
        }
        match rng.u8(..100) {
            0..26 => self.act(orchestrator, Task::Orchestrate, fault),
            26..50 => self.act(worker, Task::Work(Claim::Next(Queue::Routine)), fault),
            50..57 => self.act(worker, Task::Work(Claim::Next(Queue::Backfill)), fault),
            // A signal that is late, or repeated. One that is lost is a process that is never chosen.
            57..60 => self.act(worker, Task::Work(Claim::Job(job)), fault),
            60..64 => self
                .act(5, Task::Orchestrate, None)
                .and_then(|_| self.act(5, Task::Work(Claim::Next(Queue::Routine)), fault)),
            64..75 => self.event(usize::from(orchestrator + worker == 5)),
            75..80 => self.push(),
            80..88 => {
                let seconds = [5, 61, 130, 130, 400, 86_400, -45][rng.usize(..7)];
                self.world.seconds.fetch_add(seconds, Ordering::SeqCst);
                if seconds < 0 {
                    self.inspector.forget_lapses();
                }
                Ok(format!("the clock moves by {seconds} s"))
            }
            88..93 => store
                .control(node, &Control::Request)
                .map(|_| format!("{node} is asked to run"))
                .map_err(Into::into),
            93 | 94 => historic::enqueue(
                &self.projects[0].current(),
                store,
                &["quality".into()],
                true,
            )
            .map(|_| "a scan is asked for".into())
            .map_err(Into::into),
            95 => Ok((
                self.processes[worker].take(),
                format!("process {worker} is killed"),
            )
                .1),
            96 | 97 => Ok((
                self.world.is_disk_full.store(true, Ordering::SeqCst),
                "the disk fills".into(),
            )
                .1),
            _ => Ok((
                self.world.is_source_down.store(true, Ordering::SeqCst),
                "the source fails".into(),
            )
                .1),
        }
    }

    fn act(&mut self, at: usize, task: Task, fault: Option<Fault>) -> Result<String> {
        let mut process = self.processes[at].take().map_or_else(
            || Process::start(&self.world, &self.projects[PROCESSES[at]], PROCESSES[at]),
            Ok,
        )?;
        let what = if process.is_paused {
            "wakes".into()
        } else {
            format!("{task:?}, {fault:?}")
        };
        if process.is_paused {
            self.world.plant(
                Defect::NoFence,
                "UPDATE jobs SET lease_until = lease_until + 1000000000000 WHERE lease_until IS NOT NULL",
            )?;
        }
        let words = format!("process {at}: {what}: {}", process.act(task, fault)?);
        self.processes[at] = Some(process).filter(|own| !own.is_dead());
        Ok(words)
    }

    fn event(&mut self, account: usize) -> Result<String> {
        for _ in 0..self.rng.u8(1..5) {
            let cells = (self.rng.u8(..5) > 0).then(|| {
                [
                    format!("p{}", self.rng.u8(..4)),
                    format!("n{}", self.rng.u8(..9)),
                ]
            });
            self.world.events()[account].push((format!("o{}", self.rng.u8(..6)), cells));
        }
        Ok(format!("the source of account {account} changes"))
    }

    /// The sender does not hear the first answer, and sends it again.
    fn push(&mut self) -> Result<String> {
        let (person, key) = (
            format!("p{}", self.rng.u8(..4)),
            self.rng.u64(..).to_string(),
        );
        let is_deleted =
            !self.inspector.people.insert(person.clone()) && self.inspector.people.remove(&person);
        let body = serde_json::json!({ "id": person, "_deleted": is_deleted }).to_string();
        for _ in 0..2 {
            self.projects[0].current().push(
                &self.inspector.stores[0],
                "people",
                body.clone().into(),
                None,
                Some(&key),
                self.world.now(),
            )?;
        }
        Ok(format!("{body} is pushed"))
    }
}
