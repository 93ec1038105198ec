//! Fetches a batch of instances from Cognite Data Fusion (CDF) into memory, with its *neighbours*:
//! the other instances that its shapes read.
//!
//! A *selection* is a set of instances: those of a view, or the edges of a type.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_contract::{JobError, Row};
use plimsoll_quality::binding::instance_of;
use plimsoll_records::{Api, Instance};
use serde::Deserialize;
use serde::de::Error as _;
use serde_json::{Value, json};

use crate::instances::{RawInstance, Typing};
use crate::nodes::SourceSettings;
use crate::read_set::ReadSet;
use crate::selection::{Selection, Spaces};
use crate::view::{Property, View};

/// The most instances in one reply, and the most ids in one filter.
const PAGE_SIZE: usize = 1000;
/// The most instances that one fetcher holds in memory.
const MAX_INSTANCES: usize = 2_000_000;

/// The rows of instances, keyed by IRI.
pub(super) type Rows = BTreeMap<String, Row>;

/// Some of the instances of a selection, in memory.
pub(super) struct Fetched {
    pub(super) selection: Selection,
    pub(super) rows: Rows,
}

pub(super) struct Fetcher {
    api: Api,
    typing: Typing,
    /// The number of instances that have been fetched and kept.
    count: usize,
}

struct Page {
    rows: Vec<(String, Row)>,
    next_cursor: Option<String>,
}

impl Fetcher {
    pub(super) fn new(settings: &SourceSettings) -> Result<Self, JobError> {
        Ok(Self {
            api: Api::new(&settings.connection)?,
            typing: settings.typing,
            count: 0,
        })
    }

    /// Fetches the selected instances that also pass `filter`. `view` is that of the selection.
    pub(super) fn list(
        &mut self,
        selection: &Selection,
        view: Option<&View>,
        filter: Option<Value>,
    ) -> Result<Rows, JobError> {
        let mut conditions = vec![selection.to_filter()];
        conditions.extend(filter);
        let mut body = json!({
            "instanceType": selection.kind().as_str(),
            "filter": { "and": conditions },
        });
        if let Some(view) = view {
            body["sources"] = json!([{ "source": view.id.reference() }]);
        }

        let path = ["models", "instances", "list"];
        let mut rows = Rows::new();
        let mut limit = PAGE_SIZE;
        loop {
            body["limit"] = limit.into();
            let parse = |bytes: &[u8]| self.parse_page(bytes, view);
            let page = match self.api.call(&path, &[], Some(&body.to_string()), parse) {
                Err(error) if error.status() == 408 && limit > 1 => {
                    limit /= 2;
                    continue;
                }
                page => page?,
            };

            self.count += page.rows.len();
            if self.count > MAX_INSTANCES {
                return Err(JobError::permanent(format!(
                    "the batch and its neighbours are more than {MAX_INSTANCES} instances; use \
                     `orchestrator`, which holds none in memory"
                )));
            }
            rows.extend(page.rows);

            let Some(cursor) = page.next_cursor else {
                return Ok(rows);
            };
            if body["cursor"] == cursor {
                return Err(JobError::temporary(
                    "CDF promises more instances, and its cursor does not move",
                ));
            }
            body["cursor"] = cursor.into();
        }
    }

    /// Like [`list`](Self::list), with a filter that `make_filter` builds for each chunk of `iris`.
    pub(super) fn list_in_chunks(
        &mut self,
        selection: &Selection,
        view: Option<&View>,
        iris: &BTreeSet<String>,
        make_filter: impl Fn(&[Instance]) -> Value,
    ) -> Result<Rows, JobError> {
        let ids: Vec<Instance> = iris.iter().filter_map(|iri| instance_of(iri)).collect();
        let mut rows = Rows::new();
        for chunk in ids.chunks(PAGE_SIZE) {
            rows.append(&mut self.list(selection, view, Some(make_filter(chunk)))?);
        }
        Ok(rows)
    }

    /// Fetches those of the selected instances whose IRIs are given.
    pub(super) fn list_by_iri(
        &mut self,
        selection: &Selection,
        view: &View,
        iris: &BTreeSet<String>,
    ) -> Result<Rows, JobError> {
        let make_filter = |ids: &[Instance]| json!({ "instanceReferences": ids });
        self.list_in_chunks(selection, Some(view), iris, make_filter)
    }

    /// Fetches the other instances that the verdicts of `batch` can depend on.
    ///
    /// An instance of the batch counts as it was given, and is not replaced by what CDF has.
    pub(super) fn neighbours(
        &mut self,
        batch: &Rows,
        batch_views: &[View],
        batch_spaces: &Spaces,
        read_set: &ReadSet,
    ) -> Result<Vec<Fetched>, JobError> {
        if !read_set.is_unanchored {
            return self.follow_relations(batch, read_set);
        }

        // The shapes may read instances that no relation leads to, so whole views are needed.
        let mut neighbours = Vec::new();
        for view in &read_set.views {
            neighbours.push(self.rest_of_view(view, Spaces::All, batch)?);
        }
        for view in batch_views {
            if read_set.views.iter().all(|fetched| fetched.id != view.id) {
                neighbours.push(self.rest_of_view(view, batch_spaces.clone(), batch)?);
            }
        }
        Ok(neighbours)
    }

    /// Fetches all of a view's instances in `spaces` that the batch lacks.
    fn rest_of_view(
        &mut self,
        view: &View,
        spaces: Spaces,
        batch: &Rows,
    ) -> Result<Fetched, JobError> {
        let selection = Selection::for_view(&view.id, view.instance_kind(), spaces);
        let mut rows = self.list(&selection, Some(view), None)?;
        rows.retain(|key, _| !is_in_batch(batch, view, key));
        Ok(Fetched { selection, rows })
    }

    /// Follows the relations that the shapes name, breadth first, until no new instance turns up.
    fn follow_relations(
        &mut self,
        batch: &Rows,
        read_set: &ReadSet,
    ) -> Result<Vec<Fetched>, JobError> {
        let relations = read_set.relation_iris();
        let predicates: BTreeSet<String> = relations.iter().map(|iri| format!("<{iri}>")).collect();
        let mut neighbours = Vec::new();
        for view in &read_set.views {
            neighbours.push(Fetched {
                selection: Selection::for_view(&view.id, view.instance_kind(), Spaces::All),
                rows: Rows::new(),
            });
        }

        let mut visited = BTreeSet::new();
        let mut pending = linked_iris(batch, &predicates);
        while !pending.is_empty() {
            let frontier = pending
                .drain(..)
                .filter(|iri| visited.insert(iri.clone()))
                .collect();
            for (view, known) in read_set.views.iter().zip(&mut neighbours) {
                let mut rows = self.list_adjacent(&known.selection, view, &frontier, read_set)?;
                let fetched_count = rows.len();
                rows.retain(|key, _| {
                    !known.rows.contains_key(key) && !is_in_batch(batch, view, key)
                });
                self.count = self.count.saturating_sub(fetched_count - rows.len());

                pending.extend(linked_iris(&rows, &predicates));
                known.rows.extend(rows);
            }
        }
        Ok(neighbours)
    }

    /// Fetches a view's instances that are among `iris`, or that point at one of them through a
    /// relation which the shapes follow backwards.
    fn list_adjacent(
        &mut self,
        selection: &Selection,
        view: &View,
        iris: &BTreeSet<String>,
        read_set: &ReadSet,
    ) -> Result<Rows, JobError> {
        let mut rows = self.list_by_iri(selection, view, iris)?;
        for (id, name) in &read_set.relations {
            if *id != view.id || !read_set.backward.contains(&id.property_iri(name)) {
                continue;
            }
            let property = id.property_reference(name);
            let is_list = view.properties.get(name).is_some_and(Property::is_list);
            let operator = if is_list { "containsAny" } else { "in" };
            let make_filter =
                |ids: &[Instance]| json!({ operator: { "property": property, "values": ids } });
            rows.append(&mut self.list_in_chunks(selection, Some(view), iris, make_filter)?);
        }
        Ok(rows)
    }

    fn parse_page(&self, bytes: &[u8], view: Option<&View>) -> serde_json::Result<Page> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Reply<'a> {
            #[serde(borrow)]
            items: Vec<RawInstance<'a>>,
            next_cursor: Option<String>,
        }

        let reply: Reply<'_> = serde_json::from_slice(bytes)?;
        let mut rows = Vec::new();
        for instance in &reply.items {
            let key = instance.key();
            let row = instance.to_row(&key, view.as_slice(), self.typing);
            if let Some(row) = row.map_err(serde_json::Error::custom)? {
                rows.push((key, row));
            }
        }
        Ok(Page {
            rows,
            next_cursor: reply.next_cursor,
        })
    }
}

/// Returns whether the batch has this instance as a member of `view`.
fn is_in_batch(batch: &Rows, view: &View, key: &str) -> bool {
    let Some(row) = batch.get(key) else {
        return false;
    };
    let class = format!("<{}>", view.id.class());
    row.triples().any(|[_, _, object]| object == class)
}

/// Returns the IRIs of the rows, and of all that they point at through `predicates`.
///
/// The predicates are in N-Triples syntax.
fn linked_iris(rows: &Rows, predicates: &BTreeSet<String>) -> Vec<String> {
    let mut iris = Vec::new();
    for [_, predicate, object] in rows.values().flat_map(Row::triples) {
        if predicates.contains(predicate)
            && let Some(iri) = object
                .strip_prefix('<')
                .and_then(|rest| rest.strip_suffix('>'))
        {
            iris.push(iri.to_owned());
        }
    }
    iris.extend(rows.keys().cloned());
    iris
}
