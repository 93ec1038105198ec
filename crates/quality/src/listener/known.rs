//! What a listener keeps for each focus node, and the graph of its data together with the results that it has consumed.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use plimsoll_contract::{DependencyKey, JobError, Record, Row};
use plimsoll_rdf::vocab::rdf;
use plimsoll_rdf::{Graph, Pattern, Term, TermId, TermPool, Triple};
use plimsoll_runtime::InputReader;
use serde_json::{Value, json};

use crate::row_graph::RowGraph;

const DQS: &str = "http://purl.org/cognite/dqs#";
const INSTANCES: &str = "http://purl.org/cognite/";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'_')
    .remove(b'.')
    .remove(b'~')
    .remove(b'-');
const LITERALS: [&str; 6] = [
    "ruleId",
    "resultType",
    "resultValue",
    "resultPayload",
    "ruleSetId",
    "ruleSetVersion",
];

/// One row of a listener's dataset, under its focus node's IRI.
#[derive(Clone, Default)]
pub(super) struct State {
    pub(super) consumed: Vec<Record>,
    pub(super) derived: Vec<Record>,
    /// Whether it has no row yet, and so no earlier reads.
    pub(super) is_new: bool,
}

impl State {
    pub(super) fn of(row: Option<&Row>) -> Result<Self, JobError> {
        let [consumed, derived] = [0, 1].map(|cell| {
            row.and_then(|row| row.cell(cell))
                .map_or(Ok(Vec::new()), serde_json::from_str)
        });
        let damaged =
            |error| JobError::permanent(format!("its stored results are damaged: {error}"));
        Ok(Self {
            consumed: consumed.map_err(damaged)?,
            derived: derived.map_err(damaged)?,
            is_new: row.is_none(),
        })
    }

    /// The row of the same consumed results, with what is now derived from them.
    pub(super) fn row_with(&self, derived: &[Record]) -> Result<Option<Row>, JobError> {
        let [consumed, derived] = [&self.consumed, derived].map(serde_json::to_string);
        let cells = [
            consumed.map_err(JobError::permanent)?,
            derived.map_err(JobError::permanent)?,
        ];
        Ok((!self.consumed.is_empty())
            .then(|| cells.iter().map(|cell| Some(cell.as_str())).collect()))
    }
}

/// Which results have been consumed for a node.
pub(super) fn results_fact(focus: &str) -> DependencyKey {
    DependencyKey::of(&["results", focus, ""])
}

/// A record is a node, named as Cognite names any instance.
fn iri(space: &str, id: &str) -> String {
    format!("{INSTANCES}{space}/{}", utf8_percent_encode(id, ESCAPED))
}

/// The states as they are once a job has taken in what it has read.
pub(super) struct States<'a> {
    pub(super) changed: BTreeMap<String, State>,
    pub(super) stored: &'a InputReader,
}

impl States<'_> {
    pub(super) fn get(&self, foci: &[String]) -> Result<Vec<Cow<'_, State>>, JobError> {
        let unchanged = Vec::from_iter(
            foci.iter()
                .filter(|&own| !self.changed.contains_key(own))
                .cloned(),
        );
        let mut rows = self.stored.get(&unchanged)?.into_iter();
        let state = |focus| match self.changed.get(focus) {
            Some(state) => Ok(Cow::Borrowed(state)),
            None => State::of(rows.next().flatten().as_ref()).map(Cow::Owned),
        };
        foci.iter().map(state).collect()
    }

    pub(super) fn keys(&self) -> Result<Vec<String>, JobError> {
        let mut keys = Vec::from_iter(self.changed.keys().cloned());
        for page in self.stored.pages() {
            keys.extend(
                page?
                    .into_iter()
                    .map(|entity| entity.key)
                    .filter(|key| !self.changed.contains_key(key)),
            );
        }
        Ok(keys)
    }
}

pub(super) struct Known<'a> {
    window: &'a RowGraph<'a>,
    states: &'a States<'a>,
    /// `rdf:type`, its class, `dqs:focusNode` and `dqs:causedBy`.
    terms: [TermId; 4],
    literals: [TermId; LITERALS.len()],
    current: Cell<Option<TermId>>,
    loaded: RefCell<Loaded>,
    fault: OnceCell<String>,
}

#[derive(Default)]
struct Loaded {
    foci: HashSet<TermId>,
    /// By subject, and by object.
    triples: [HashMap<TermId, Vec<Triple>>; 2],
    is_whole: bool,
}

impl<'a> Known<'a> {
    pub(super) fn new(window: &'a RowGraph<'a>, states: &'a States<'a>) -> Self {
        let dqs = |name| window.terms().iri(&format!("{DQS}{name}"));
        let terms = [
            window.terms().iri(rdf::TYPE),
            dqs("RuleEngineResult"),
            dqs("focusNode"),
            dqs("causedBy"),
        ];
        Self {
            window,
            states,
            terms,
            literals: LITERALS.map(dqs),
            current: Cell::new(None),
            loaded: RefCell::default(),
            fault: OnceCell::new(),
        }
    }

    /// The record that an IRI stands for, if it is a consumed one or a cause of one.
    pub(super) fn relation(&self, iri: &str) -> Option<Value> {
        let (loaded, node) = (self.loaded.borrow(), self.terms().iri(iri));
        let is_record = loaded.triples[0].contains_key(&node)
            || loaded.triples[1]
                .get(&node)
                .is_some_and(|all| all.iter().any(|own| own[1] == self.terms[3]));
        let (space, id) = iri
            .strip_prefix(INSTANCES)
            .filter(|_| is_record)?
            .split_once('/')?;
        Some(json!({ "space": space, "externalId": percent_decode_str(id).decode_utf8().ok()? }))
    }

    pub(super) fn forget(&self) {
        self.loaded.take();
    }

    /// Turns to a focus node. Returns it, and the nodes of its results.
    pub(super) fn turn_to(&self, focus: &str, consumed: &[Record]) -> Vec<TermId> {
        let node = self.terms().iri(focus);
        self.current.set(Some(node));
        self.add(node, consumed);
        let results = self.loaded.borrow().triples[1]
            .get(&node)
            .cloned()
            .unwrap_or_default();
        [node]
            .into_iter()
            .chain(results.iter().map(|triple| triple[0]))
            .collect()
    }

    fn add(&self, focus: TermId, consumed: &[Record]) {
        let (loaded, terms, [rdf_type, class, focus_node, caused_by]) =
            (&mut *self.loaded.borrow_mut(), self.terms(), self.terms);
        for record in if loaded.foci.insert(focus) {
            consumed
        } else {
            &[]
        } {
            let node = terms.iri(&iri(&record.space, &record.external_id));
            let literals = LITERALS
                .iter()
                .zip(self.literals)
                .filter_map(|(name, predicate)| {
                    let value = record
                        .properties
                        .get(*name)
                        .filter(|value| !value.is_null())?;
                    Some([
                        predicate,
                        terms.intern(Term::string(
                            &value
                                .as_str()
                                .map_or_else(|| value.to_string(), String::from),
                        )),
                    ])
                });
            let causes = record
                .properties
                .get("causedBy")
                .and_then(Value::as_array)
                .into_iter()
                .flatten();
            let causes = causes.filter_map(|own| {
                Some([
                    caused_by,
                    terms.iri(&iri(own["space"].as_str()?, own["externalId"].as_str()?)),
                ])
            });
            for [predicate, object] in [[rdf_type, class], [focus_node, focus]]
                .into_iter()
                .chain(literals)
                .chain(causes)
            {
                let own = loaded.triples[0].entry(node).or_default();
                if !own.contains(&[node, predicate, object]) {
                    own.push([node, predicate, object]);
                    loaded.triples[1]
                        .entry(object)
                        .or_default()
                        .push([node, predicate, object]);
                }
            }
        }
    }

    fn load(&self, focus: TermId) {
        let iri = self.terms().term(focus).text();
        if self.current.get() != Some(focus) {
            self.window.track(|| results_fact(iri), 0);
        }
        if !self.loaded.borrow().foci.contains(&focus) {
            self.or_fault(self.states.get(&[iri.into()]))
                .iter()
                .for_each(|own| self.add(focus, &own.consumed));
        }
    }

    fn load_all(&self) {
        self.window.start_tracking(None);
        if !std::mem::replace(&mut self.loaded.borrow_mut().is_whole, true) {
            self.or_fault(self.states.keys())
                .iter()
                .for_each(|focus| self.load(self.terms().iri(focus)));
        }
    }

    fn or_fault<T: Default>(&self, outcome: Result<T, JobError>) -> T {
        outcome
            .inspect_err(|error| drop(self.fault.set(error.to_string())))
            .unwrap_or_default()
    }

    fn could_match(&self, predicate: Option<TermId>, object: Option<TermId>) -> bool {
        match predicate {
            Some(own) if own == self.terms[0] => object.is_none_or(|class| class == self.terms[1]),
            own => {
                own.is_none_or(|own| self.terms[2..].contains(&own) || self.literals.contains(&own))
            }
        }
    }
}

impl Graph for Known<'_> {
    fn terms(&self) -> &TermPool<'_> {
        self.window.terms()
    }

    fn triples(&self, pattern: Pattern, out: &mut Vec<Triple>) {
        match pattern {
            [Some(_), ..] => {}
            [_, predicate, object] if !self.could_match(predicate, object) => {
                return self.window.triples(pattern, out);
            }
            [_, Some(predicate), Some(focus)] if predicate == self.terms[2] => self.load(focus),
            _ => self.load_all(),
        }
        let (loaded, matches) = (self.loaded.borrow(), |triple: &&Triple| {
            pattern
                .iter()
                .zip(*triple)
                .all(|(wanted, own)| wanted.is_none_or(|wanted| wanted == *own))
        });
        match pattern[0]
            .map(|subject| loaded.triples[0].get(&subject))
            .or_else(|| pattern[2].map(|object| loaded.triples[1].get(&object)))
        {
            Some(found) => out.extend(found.into_iter().flatten().filter(matches)),
            None => out.extend(loaded.triples[0].values().flatten().filter(matches)),
        }
        if pattern[0].is_none_or(|subject| !loaded.triples[0].contains_key(&subject)) {
            self.window.triples(pattern, out);
        }
    }

    fn count_edges(&self, node: TermId, edge_type: &str, inwards: bool) -> Option<usize> {
        self.window.count_edges(node, edge_type, inwards)
    }

    fn count_subjects(&self, predicate: TermId, object: TermId) -> usize {
        match self.could_match(Some(predicate), Some(object)) {
            false => self.window.count_subjects(predicate, object),
            true if predicate == self.terms[2] => 1,
            true => usize::MAX,
        }
    }

    fn fault(&self) -> Option<String> {
        self.window.fault().or_else(|| self.fault.get().cloned())
    }
}
