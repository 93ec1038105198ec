//! The graph that a listener's rules see: the project's rows, and the consumed results.
//!
//! A *consumed* result is a record that the listener has read and kept. Each is a node of the class
//! `dqs:RuleEngineResult`. Results are loaded on demand, one focus node at a time. A lookup of
//! results that names no focus node loads them all.

use std::cell::{Cell, OnceCell, RefCell};

use foldhash::{HashMap, HashSet};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use plimsoll_contract::{JobError, Record};
use plimsoll_rdf::vocab::rdf;
use plimsoll_rdf::{Graph, Pattern, Term, TermId, TermPool, Triple};
use serde_json::{Value, json};

use super::state::{FocusStates, consumed_results_key};
use crate::row_graph::RowGraph;
use crate::spec::binding::BASE;

const DQS: &str = "http://purl.org/cognite/dqs#";
/// The characters of an external id that are percent-encoded in an IRI.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'_')
    .remove(b'.')
    .remove(b'~')
    .remove(b'-');
/// The properties of a record that become string literals, under `dqs:` predicates of these names.
const LITERAL_PROPERTIES: [&str; 6] = [
    "ruleId",
    "resultType",
    "resultValue",
    "resultPayload",
    "ruleSetId",
    "ruleSetVersion",
];

pub(super) struct ResultGraph<'a> {
    rows: &'a RowGraph<'a>,
    states: &'a FocusStates<'a>,
    vocabulary: Vocabulary,
    /// The focus node that the rules are being run for.
    focus: Cell<Option<TermId>>,
    loaded: RefCell<LoadedResults>,
    /// The first failure to load results. A lookup cannot return it, so [`Graph::fault`] does.
    first_error: OnceCell<JobError>,
}

/// The interned terms that describe a result.
struct Vocabulary {
    rdf_type: TermId,
    result_class: TermId,
    focus_node: TermId,
    caused_by: TermId,
    /// The predicate of each of [`LITERAL_PROPERTIES`].
    literals: [TermId; LITERAL_PROPERTIES.len()],
}

/// The triples of the results that have been loaded.
#[derive(Default)]
struct LoadedResults {
    focus_nodes: HashSet<TermId>,
    by_subject: HashMap<TermId, Vec<Triple>>,
    by_object: HashMap<TermId, Vec<Triple>>,
    /// Whether the results of all focus nodes have been loaded.
    is_complete: bool,
}

impl LoadedResults {
    fn insert(&mut self, triple: Triple) {
        let [subject, _, object] = triple;
        let of_subject = self.by_subject.entry(subject).or_default();
        if !of_subject.contains(&triple) {
            of_subject.push(triple);
            self.by_object.entry(object).or_default().push(triple);
        }
    }

    fn with_subject(&self, subject: TermId) -> &[Triple] {
        self.by_subject.get(&subject).map_or(&[], Vec::as_slice)
    }

    fn with_object(&self, object: TermId) -> &[Triple] {
        self.by_object.get(&object).map_or(&[], Vec::as_slice)
    }

    fn is_result(&self, node: TermId) -> bool {
        self.by_subject.contains_key(&node)
    }

    fn find(&self, pattern: Pattern, out: &mut Vec<Triple>) {
        let is_match = |triple: &&Triple| {
            let mut positions = pattern.iter().zip(*triple);
            positions.all(|(wanted, term)| wanted.is_none_or(|wanted| wanted == *term))
        };
        match pattern {
            [Some(subject), _, _] => out.extend(self.with_subject(subject).iter().filter(is_match)),
            [_, _, Some(object)] => out.extend(self.with_object(object).iter().filter(is_match)),
            _ => out.extend(self.by_subject.values().flatten().filter(is_match)),
        }
    }
}

impl<'a> ResultGraph<'a> {
    pub(super) fn new(rows: &'a RowGraph<'a>, states: &'a FocusStates<'a>) -> Self {
        let dqs = |name| rows.terms().iri(&format!("{DQS}{name}"));
        let vocabulary = Vocabulary {
            rdf_type: rows.terms().iri(rdf::TYPE),
            result_class: dqs("RuleEngineResult"),
            focus_node: dqs("focusNode"),
            caused_by: dqs("causedBy"),
            literals: LITERAL_PROPERTIES.map(dqs),
        };
        Self {
            rows,
            states,
            vocabulary,
            focus: Cell::new(None),
            loaded: RefCell::default(),
            first_error: OnceCell::new(),
        }
    }

    /// Moves on to a focus node with these results. Returns that node, then those of the results.
    pub(super) fn set_focus(&self, focus: &str, consumed: &[Record]) -> Vec<TermId> {
        let focus = self.terms().iri(focus);
        self.focus.set(Some(focus));
        self.add_results(focus, consumed);

        let loaded = self.loaded.borrow();
        let mut nodes = vec![focus];
        nodes.extend(
            loaded
                .with_object(focus)
                .iter()
                .map(|&[result, _, _]| result),
        );
        nodes
    }

    /// Unloads all results, so that reading them again is noted as a dependency.
    pub(super) fn clear(&self) {
        self.loaded.take();
    }

    /// Returns a reference to the record with this IRI, if that is a loaded result or its cause.
    pub(super) fn record_reference(&self, iri: &str) -> Option<Value> {
        let node = self.terms().iri(iri);
        let loaded = self.loaded.borrow();
        let is_caused_by = |&[_, predicate, _]: &Triple| predicate == self.vocabulary.caused_by;
        if !loaded.is_result(node) && !loaded.with_object(node).iter().any(is_caused_by) {
            return None;
        }

        let (space, encoded_id) = iri.strip_prefix(BASE)?.split_once('/')?;
        // The id was encoded from UTF-8 by `record_node`, so it always decodes.
        let external_id = percent_decode_str(encoded_id).decode_utf8().ok()?;
        Some(json!({ "space": space, "externalId": external_id }))
    }

    /// Returns the node of a record, which is named as Cognite names an instance.
    fn record_node(&self, space: &str, external_id: &str) -> TermId {
        let encoded_id = utf8_percent_encode(external_id, ESCAPED);
        self.terms().iri(&format!("{BASE}{space}/{encoded_id}"))
    }

    /// Adds the triples of a focus node's results, unless they are loaded already.
    fn add_results(&self, focus: TermId, consumed: &[Record]) {
        let mut loaded = self.loaded.borrow_mut();
        if loaded.focus_nodes.insert(focus) {
            for record in consumed {
                self.add_record(&mut loaded, focus, record);
            }
        }
    }

    fn add_record(&self, loaded: &mut LoadedResults, focus: TermId, record: &Record) {
        let vocabulary = &self.vocabulary;
        let node = self.record_node(&record.space, &record.external_id);
        loaded.insert([node, vocabulary.rdf_type, vocabulary.result_class]);
        loaded.insert([node, vocabulary.focus_node, focus]);

        for (name, predicate) in LITERAL_PROPERTIES.into_iter().zip(vocabulary.literals) {
            let literal = match record.properties.get(name) {
                None | Some(Value::Null) => continue,
                Some(Value::String(text)) => self.terms().intern(Term::string(text)),
                Some(json) => self.terms().intern(Term::string(&json.to_string())),
            };
            loaded.insert([node, predicate, literal]);
        }

        let Some(Value::Array(causes)) = record.properties.get("causedBy") else {
            return;
        };
        for cause in causes {
            if let Some(space) = cause["space"].as_str()
                && let Some(external_id) = cause["externalId"].as_str()
            {
                loaded.insert([
                    node,
                    vocabulary.caused_by,
                    self.record_node(space, external_id),
                ]);
            }
        }
    }

    /// Loads the results of a focus node, and notes that the current focus node depends on them.
    fn load(&self, focus: TermId) {
        let iri = self.terms().term(focus).text();
        if self.focus.get() != Some(focus) {
            let rows_found = 0;
            self.rows.track(|| consumed_results_key(iri), rows_found);
        }
        if self.loaded.borrow().focus_nodes.contains(&focus) {
            return;
        }
        for state in self.or_note_error(self.states.get(&[iri.into()])) {
            self.add_results(focus, &state.consumed);
        }
    }

    fn load_all(&self) {
        // No dependency key stands for all results, so tracking is given up.
        self.rows.start_tracking(None);
        if self.loaded.borrow().is_complete {
            return;
        }
        self.loaded.borrow_mut().is_complete = true;
        for focus in self.or_note_error(self.states.all_focus_nodes()) {
            self.load(self.terms().iri(&focus));
        }
    }

    /// Returns the list, or else keeps the error for [`Graph::fault`] and returns an empty list.
    fn or_note_error<T>(&self, result: Result<Vec<T>, JobError>) -> Vec<T> {
        result.unwrap_or_else(|error| {
            self.first_error.get_or_init(|| error);
            Vec::new()
        })
    }

    /// Returns whether a triple of a result could have this predicate and object.
    fn may_match_result(&self, predicate: Option<TermId>, object: Option<TermId>) -> bool {
        let vocabulary = &self.vocabulary;
        let Some(predicate) = predicate else {
            return true;
        };
        if predicate == vocabulary.rdf_type {
            return object.is_none_or(|class| class == vocabulary.result_class);
        }
        predicate == vocabulary.focus_node
            || predicate == vocabulary.caused_by
            || vocabulary.literals.contains(&predicate)
    }
}

impl Graph for ResultGraph<'_> {
    fn terms(&self) -> &TermPool<'_> {
        self.rows.terms()
    }

    fn triples(&self, pattern: Pattern, out: &mut Vec<Triple>) {
        match pattern {
            // A rule can only have got hold of a result that is already loaded.
            [Some(_), _, _] => {}
            [None, predicate, object] if !self.may_match_result(predicate, object) => {
                return self.rows.triples(pattern, out);
            }
            [None, Some(predicate), Some(focus)] if predicate == self.vocabulary.focus_node => {
                self.load(focus);
            }
            [None, _, _] => self.load_all(),
        }

        let loaded = self.loaded.borrow();
        loaded.find(pattern, out);
        let is_about_result = pattern[0].is_some_and(|subject| loaded.is_result(subject));
        if !is_about_result {
            self.rows.triples(pattern, out);
        }
    }

    fn count_edges(&self, node: TermId, edge_type: &str, inwards: bool) -> Option<usize> {
        self.rows.count_edges(node, edge_type, inwards)
    }

    /// Returns estimates that make a query look results up by their focus node, since that loads
    /// the fewest.
    fn count_subjects(&self, predicate: TermId, object: TermId) -> usize {
        if !self.may_match_result(Some(predicate), Some(object)) {
            self.rows.count_subjects(predicate, object)
        } else if predicate == self.vocabulary.focus_node {
            1
        } else {
            usize::MAX
        }
    }

    fn fault(&self) -> Option<String> {
        self.rows
            .fault()
            .or_else(|| self.first_error.get().map(JobError::to_string))
    }
}
