use plimsoll_contract::{Cause, Completeness, Job, JobStatus, NodeState, Task, Timestamp, Window};

use crate::feed::Feed;
use crate::flow::{Flow, Outlook, Upstream};
use crate::partitions::Backlog;
use crate::state::Step;
use crate::wish::Subject;
use crate::{Action, Dag, Decision, Need, Pace, Pause, State, completeness, scans};

/// Decides for every node, in dependency order.
///
/// A gate fails closed: its reader runs only while the check has judged the current version of all that it reads,
/// under its current rules.
pub fn plan(dag: &Dag, state: &State, now: Timestamp) -> Vec<Decision> {
    let (never_run, unknown) = (NodeState::default(), Completeness::default());
    let states = dag
        .nodes()
        .iter()
        .map(|node| state.nodes.get(&node.name).unwrap_or(&never_run))
        .collect();
    let mut above = Upstream {
        dag,
        states,
        outlooks: Vec::new(),
        completeness: Vec::new(),
        pace: state.pace,
    };
    let (needed, mut steps, mut details) = (
        state.is_hurried.then(|| completeness::needed(dag)),
        Vec::new(),
        Vec::new(),
    );
    for (place, node) in dag.nodes().iter().enumerate() {
        let inputs = dag.upstream[place].iter().map(|&input| {
            (
                dag.nodes()[input].name.as_str(),
                above.states[input].version,
            )
        });
        let (feeds, is_needed) = (
            Feed::all(&above, place),
            needed.as_ref().is_none_or(|needed| needed[place]),
        );
        let mut subject = Subject {
            dag,
            special: (0..feeds.len())
                .filter(|&at| feeds[at].horizon.is_some() || feeds[at].input.policy.is_some())
                .collect(),
            feeds,
            inherited: is_needed.then(|| above.inherited(place)).flatten(),
            backlog: Backlog::default(),
            node,
            state: above.states[place],
            inputs: inputs.collect(),
            observed: state.observed.get(&node.name),
            pace: state.pace,
            now,
            horizon: state.horizon.unwrap_or(now),
        };
        subject.backlog = node
            .builds()
            .filter(|_| node.paused.is_none())
            .map(|own| subject.backlog(own))
            .unwrap_or_default();
        let case = Case {
            subject,
            place,
            above: &above,
        };
        let ((step, outlook), subject) = (case.decide(), case.subject);
        let is_at_rest =
            subject.failed_job().is_none() && outlook.flow != Flow::Busy && !outlook.is_paused;
        let complete = is_needed.then(|| {
            completeness::of(
                &subject,
                is_at_rest,
                state.observed_at.get(&node.name).copied(),
            )
        });
        let horizons = subject
            .feeds
            .iter()
            .filter_map(|feed| Some((feed.input.dataset.clone(), feed.horizon?)))
            .collect();
        above
            .completeness
            .push(complete.clone().unwrap_or_else(|| unknown.clone()));
        above.outlooks.push(outlook);
        let following = subject.following(&step.action);
        details.push((subject.backlog.pending, following, complete, horizons));
        steps.push(step);
    }
    if state.pace == Pace::Serve {
        let_checks_catch_up(&above, &mut steps);
    }
    let decisions = dag.nodes().iter().zip(steps).zip(details).map(
        |((node, step), (partitions, following, completeness, horizons))| Decision {
            node: node.name.clone(),
            action: step.action,
            reason: step.reason,
            waits_for: step.waits_for.map(|place| dag.nodes()[place].name.clone()),
            due_at: step.due_at,
            partitions,
            following,
            completeness,
            horizons,
        },
    );
    let mut decisions = Vec::from_iter(decisions);
    scans::take_turns(&mut decisions, state);
    decisions
}

struct Case<'a, 'u> {
    subject: Subject<'a>,
    place: usize,
    above: &'u Upstream<'a>,
}

impl Case<'_, '_> {
    fn decide(&self) -> (Step, Outlook) {
        let (Subject { node, state, .. }, pause) = (&self.subject, self.pause());
        let (is_paused, failure) = (pause.is_some(), self.subject.failure());
        let has_failed = failure.is_some();
        // A run does not wait for what a server has started on a tick after the run's own start.
        let is_later = |job: &Job| {
            node.is_source
                && matches!(job.spec.cause, Cause::Schedule(tick) if tick > self.subject.horizon)
                && self.subject.pace != Pace::Serve
        };
        let step = match (state.lock_holder(), state.scanning(), pause) {
            (Some(job), None, None) if is_later(job) => Step::new(Action::UpToDate, "up to date"),
            (Some(job), _, pause) | (None, Some(job), pause @ Some(_)) => {
                self.active(job, pause.is_some())
            }
            (None, Some(scan), None) => {
                scans::beside(&self.subject, scan, |wish| self.hindrance(wish).is_none())
            }
            (None, None, Some(pause)) => pause,
            (None, None, None) => {
                let wish = failure
                    .or_else(|| scans::step(&self.subject))
                    .unwrap_or_else(|| self.subject.wish());
                self.hindrance(&wish).unwrap_or(wish)
            }
        };
        let follows = node.trigger.follows_upstream();
        let flow = match step.action {
            _ if state.active_jobs().any(|job| !is_later(job))
                || !state.agenda.backfill.is_empty() =>
            {
                Flow::Busy
            }
            Action::Run(_) | Action::Deploy(_) | Action::Enqueue | Action::Wait => Flow::Pending,
            _ => Flow::Settled,
        };
        let own_stop = match (&step.action, state.last_success.is_some()) {
            _ if has_failed => self.subject.failed_job().map(|job| {
                if job.status == JobStatus::Canceled {
                    "was canceled"
                } else {
                    "failed"
                }
            }),
            // The partitions that it has built are good, whatever stops another.
            (Action::Blocked, true)
                if !self.subject.backlog.has_unchecked_build
                    && self
                        .subject
                        .backlog
                        .pending
                        .iter()
                        .any(|pending| matches!(pending.need, Need::Gate(_))) =>
            {
                None
            }
            (Action::Blocked, _) => Some("is blocked"),
            (Action::NotDue, false) => Some("has not run yet"),
            _ => None,
        };
        let is_current = self.subject.is_current();
        let succeeded_at = state
            .last_success
            .as_ref()
            .and_then(|job| job.ended_at)
            .filter(|_| state.agenda.backfill.is_empty());
        let fresh_at = match flow {
            Flow::Settled => Some(Timestamp::MAX),
            Flow::Pending if is_current && step.action == Action::Wait => self
                .outlooks()
                .map(|(_, input)| input.fresh_at)
                .min()
                .flatten()
                .max(succeeded_at),
            _ => succeeded_at,
        };
        let gaps = self
            .outlooks()
            .filter_map(|(_, input)| input.gap)
            .chain(state.agenda.gap().filter(|_| node.is_source));
        let outlook = Outlook {
            gap: gaps.reduce(|a, b| Window::new(a.from.min(b.from), a.to.max(b.to))),
            fresh_at,
            flow,
            stop: self
                .stop()
                .map(|(_, stop)| stop)
                .or(own_stop.map(|words| (self.place, words))),
            is_paused,
            lags: flow != Flow::Settled
                && !node.is_source
                && (!is_current || follows && self.outlooks().any(|(_, input)| input.lags)),
            vouches: is_current && scans::is_covered(&self.subject) && self.closed_gate().is_none(),
        };
        (step, outlook)
    }

    fn outlooks(&self) -> impl Iterator<Item = (usize, &Outlook)> {
        self.above.dag.upstream[self.place]
            .iter()
            .map(|&input| (input, &self.above.outlooks[input]))
    }

    fn name(&self, place: usize) -> &str {
        &self.above.dag.nodes()[place].name
    }

    /// The places of its gates' checks.
    fn checks(&self) -> impl Iterator<Item = usize> {
        let checks = self
            .subject
            .node
            .inputs
            .iter()
            .filter_map(|input| self.above.dag.place(&input.gate.as_ref()?.check));
        checks.filter(|&check| check < self.place)
    }

    fn closed_gate(&self) -> Option<usize> {
        self.checks()
            .find(|&check| !self.above.outlooks[check].vouches)
    }

    /// The input through which a stop reaches it, and that stop.
    fn stop(&self) -> Option<(usize, (usize, &'static str))> {
        self.outlooks()
            .find_map(|(input, outlook)| Some((input, outlook.stop?)))
    }

    fn pause(&self) -> Option<Step> {
        let paused = |pause, reason: &str| Step::new(Action::Paused(pause), reason);
        if let Some((pause, reason)) = &self.subject.node.paused {
            return Some(paused(*pause, reason));
        }
        if self.subject.state.agenda.paused {
            return Some(paused(Pause::Ordered, "someone paused it"));
        }
        let (input, _) = self.outlooks().find(|(_, outlook)| outlook.is_paused)?;
        Some(
            paused(
                Pause::MissingInputProducer,
                &format!("it depends on {}, which is paused", self.name(input)),
            )
            .behind(input),
        )
    }

    /// A job that has not started is taken back if what it was planned under no longer holds.
    fn active(&self, job: &Job, is_paused: bool) -> Step {
        let is_outdated = |check: usize| {
            let success = self.above.states[check].last_success.as_ref();
            success.is_none_or(|job| {
                job.spec.logic != self.above.dag.nodes()[check].logic
                    || job
                        .outcome
                        .expires_at
                        .is_some_and(|time| time <= self.subject.now)
            })
        };
        let objection = match job.status {
            JobStatus::Queued if is_paused && !matches!(job.spec.task, Task::Order(_)) => {
                Some("the node was paused")
            }
            JobStatus::Queued if job.spec.logic != self.subject.node.logic => {
                Some("its options or rules changed")
            }
            JobStatus::Queued if self.checks().any(is_outdated) => {
                Some("the verdicts at its gate no longer hold")
            }
            _ => None,
        };
        match (objection, job.not_before.zip(job.error.as_ref())) {
            (Some(reason), _) => Step::new(Action::Withdraw(job.id), reason),
            (None, Some((time, error))) => Step::new(
                Action::Running,
                format!(
                    "job {} is to be tried again at {time:.0}, after: {error}",
                    job.id
                ),
            )
            .until(Some(time)),
            (None, None) => Step::new(Action::Running, format!("job {} is {}", job.id, job.status)),
        }
    }

    /// What keeps the node from its wish.
    fn hindrance(&self, wish: &Step) -> Option<Step> {
        let is_idle = matches!(
            wish.action,
            Action::UpToDate | Action::NotDue | Action::Failed
        );
        if is_idle && !self.subject.node.trigger.follows_upstream() {
            return None;
        }
        let wait = |input: usize| {
            Step::new(Action::Wait, format!("waits for {}", self.name(input))).behind(input)
        };
        if let Some((input, (root, words))) = self.stop() {
            return Some(
                Step::new(
                    Action::Wait,
                    format!("waits for {}, which {words}", self.name(root)),
                )
                .behind(input),
            );
        }
        let spec = if let Action::Run(spec) = &wish.action {
            Some(&**spec)
        } else {
            None
        };
        let unbuilt = self.outlooks().map(|(input, _)| input).find(|&input| {
            self.above.states[input].last_success.is_none()
                && !self.above.dag.nodes()[input].is_view
        });
        let holdup = match wish.action {
            Action::Deploy(_) | Action::Enqueue if self.subject.pace == Pace::Serve => None,
            _ => self.above.holdup(self.place, spec),
        };
        if let Some(input) = holdup.or(unbuilt) {
            return Some(wait(input).until(wish.due_at));
        }
        match self.closed_gate() {
            Some(check) if self.above.outlooks[check].flow != Flow::Settled => {
                return Some(wait(check));
            }
            Some(check) if !is_idle => {
                let reason = format!(
                    "its gate is closed until {} has judged the latest rows",
                    self.name(check)
                );
                return Some(Step::new(Action::Blocked, reason).behind(check));
            }
            Some(_) => return None,
            None => {}
        }
        self.subject
            .feeds
            .iter()
            .filter(|feed| !feed.is_ranged())
            .find_map(|feed| {
                let check = self.above.dag.place(&feed.input.gate.as_ref()?.check)?;
                Some(Step::new(Action::Blocked, feed.objection(None)?).behind(check))
            })
    }
}

/// Inputs that change without pause would keep a check behind, and its gates closed, for ever. So while a reader waits
/// for a check's sync, the check's inputs start nothing of their own accord.
fn let_checks_catch_up(above: &Upstream<'_>, steps: &mut [Step]) {
    let is_syncing = |check: usize, step: &Step| match &step.action {
        Action::Run(spec) => spec.task == Task::Update,
        Action::Running => above.states[check]
            .lock_holder()
            .is_some_and(|job| job.spec.task == Task::Update && job.not_before.is_none()),
        _ => false,
    };
    let waiting = above
        .dag
        .nodes()
        .iter()
        .zip(&*steps)
        .filter(|(_, step)| step.action == Action::Wait);
    let checks = waiting
        .flat_map(|(node, _)| &node.inputs)
        .filter_map(|input| above.dag.place(&input.gate.as_ref()?.check));
    let mut checks = Vec::from_iter(checks.filter(|&check| {
        above.states[check].scanning().is_none() && is_syncing(check, &steps[check])
    }));
    checks.sort_unstable();
    checks.dedup();
    for check in checks {
        for &input in &above.dag.upstream[check] {
            let is_own_accord = |cause| {
                matches!(
                    cause,
                    Cause::Look | Cause::Push(_) | Cause::Schedule(_) | Cause::Upstream
                )
            };
            if matches!(&steps[input].action, Action::Run(spec) if is_own_accord(spec.cause))
                && above.dag.nodes()[input].scans.is_none()
            {
                let reason = format!(
                    "waits for {} to judge its last changes",
                    above.dag.nodes()[check].name
                );
                steps[input] = Step::new(Action::Wait, reason).behind(check);
            }
        }
    }
}
