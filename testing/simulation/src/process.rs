//! A simulated process: a store and a service of its own, whose changes can be stopped at any step.

use std::io;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use plimsoll_runtime::LiveProject;
use plimsoll_runtime::service::Service;
use plimsoll_runtime::service::stepping::Stepper;
use plimsoll_store::{Claim, Step};

use crate::Result;
use crate::estate::World;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Task {
    Orchestrate,
    Work(Claim),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    /// It dies at that step of its changes: before a transaction, within one, or just after its commit.
    Crash(u32),
    /// That one step fails. After a commit, the answer is lost.
    Error(u32),
    /// It freezes before that transaction.
    Pause(u32),
}

enum News {
    Paused,
    Done(String),
}

struct Switch {
    fault: Option<Fault>,
    is_dead: bool,
    /// Of the current task.
    transactions: u32,
    news: Sender<News>,
    wake: Receiver<()>,
}

/// A scan that asks for its node's lock so often lets others act.
const PATIENCE: u32 = 14;

impl Switch {
    fn pass(&mut self, step: Step) -> io::Result<()> {
        self.transactions += u32::from(step == Step::Begin);
        let has_come = match &mut self.fault {
            Some(Fault::Pause(_)) if step != Step::Begin => false,
            Some(Fault::Crash(left) | Fault::Error(left) | Fault::Pause(left)) => {
                std::mem::replace(left, left.saturating_sub(1)) == 0
            }
            None => false,
        };
        match self.fault.take_if(|_| has_come) {
            Some(Fault::Crash(_)) => self.is_dead = true,
            Some(Fault::Error(_)) => return Err(io::Error::other("an injected error")),
            fault
                if fault.is_some()
                    || !self.is_dead && step == Step::Begin && self.transactions >= PATIENCE =>
            {
                self.transactions = PATIENCE - 1;
                self.is_dead |= self.news.send(News::Paused).is_err() || self.wake.recv().is_err();
            }
            _ => {}
        }
        if self.is_dead {
            Err(io::Error::other("its process has died"))
        } else {
            Ok(())
        }
    }
}

pub(crate) struct Process {
    switch: Arc<Mutex<Switch>>,
    news: Receiver<News>,
    /// Dropping them ends it.
    orders: Option<(Sender<Task>, Sender<()>)>,
    thread: Option<JoinHandle<()>>,
    pub(crate) is_paused: bool,
}

fn lock(switch: &Mutex<Switch>) -> MutexGuard<'_, Switch> {
    switch.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Process {
    pub(crate) fn start(
        world: &Arc<World>,
        project: &Arc<LiveProject>,
        account: usize,
    ) -> Result<Self> {
        let ((tell, news), (waker, wake), (order, tasks)) = (channel(), channel(), channel());
        let switch = Arc::new(Mutex::new(Switch {
            fault: None,
            is_dead: false,
            transactions: 0,
            news: tell.clone(),
            wake,
        }));
        let (own, disk) = (Arc::clone(&switch), Arc::clone(world));
        let store = world.store(account)?.with_probe(move |step| {
            lock(&own).pass(step)?;
            if step == Step::Statement && disk.is_disk_full.load(Ordering::SeqCst) {
                Err(io::Error::other("database or disk is full"))
            } else {
                Ok(())
            }
        });
        let mut stepper = Stepper::new(Service::new(
            Arc::clone(project),
            Arc::new(store),
            Arc::clone(world) as _,
        ));
        // Its timers stand still while any of its threads is at work.
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()?;
        let serve = move || {
            for task in tasks {
                let ended = match task {
                    Task::Orchestrate => runtime.block_on(stepper.orchestrate()).map(|()| None),
                    Task::Work(claim) => runtime.block_on(stepper.work(claim)),
                };
                let words = match &ended {
                    Ok(job) => job.as_ref().map_or("done".into(), |job| {
                        format!("job {} of {} is {}", job.id, job.spec.node, job.status)
                    }),
                    Err(_) => "the store failed".into(),
                };
                // Nobody listens once the simulation is over.
                let _ = tell.send(News::Done(words));
            }
        };
        Ok(Self {
            switch,
            news,
            orders: Some((order, waker)),
            thread: Some(std::thread::Builder::new().spawn(serve)?),
            is_paused: false,
        })
    }

    /// Has it do a task, or if it is paused go on with its last, until that ends or it pauses. Returns which, in words.
    pub(crate) fn act(&mut self, task: Task, fault: Option<Fault>) -> Result<String> {
        let (order, waker) = self.orders.as_ref().ok_or("it has ended")?;
        if self.is_paused {
            waker.send(())?;
        } else {
            let switch = &mut *lock(&self.switch);
            (switch.fault, switch.transactions) = (fault, 0);
            order.send(task)?;
        }
        let news = self.news.recv()?;
        self.is_paused = matches!(news, News::Paused);
        let News::Done(words) = news else {
            return Ok("paused".into());
        };
        Ok(words)
    }

    pub(crate) fn is_dead(&self) -> bool {
        !self.is_paused && lock(&self.switch).is_dead
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.orders.take();
        self.thread.take().map(JoinHandle::join);
    }
}
