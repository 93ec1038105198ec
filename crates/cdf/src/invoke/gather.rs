//! Fetches just the instances that a batch's verdicts can rest on.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_contract::{JobError, Row};
use plimsoll_quality::binding::instance_of;
use plimsoll_records::{Api, Instance};
use serde::Deserialize;
use serde::de::Error;
use serde_json::{Value, json};

use crate::instances::{Item, Typing};
use crate::needs::Needs;
use crate::view::{Selection, Spaces, View};

const PAGE: usize = 1000;
/// A batch and its neighbours are held in memory.
const MAX_INSTANCES: usize = 2_000_000;

pub(super) type Rows = BTreeMap<String, Row>;

pub(super) struct Gatherer {
    pub(super) api: Api,
    pub(super) typing: Typing,
    pub(super) count: usize,
}

impl Gatherer {
    /// Of the selection, those that pass `narrower` too. `view` is the selection's.
    pub(super) fn list(
        &mut self,
        selection: &Selection,
        view: Option<&View>,
        narrower: Option<Value>,
    ) -> Result<Rows, JobError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Reply<'a> {
            #[serde(borrow)]
            items: Vec<Item<'a>>,
            next_cursor: Option<String>,
        }
        let filter =
            json!({ "and": Vec::from_iter([selection.filter()].into_iter().chain(narrower)) });
        let (mut body, mut rows, mut limit) = (
            json!({ "instanceType": selection.kind(), "filter": filter }),
            Rows::new(),
            PAGE,
        );
        view.iter()
            .for_each(|own| body["sources"] = json!([{ "source": own.id.reference() }]));
        loop {
            body["limit"] = limit.into();
            let reply = self.api.call(
                &["models", "instances", "list"],
                &[],
                Some(&body.to_string()),
                |bytes| {
                    let reply: Reply<'_> = serde_json::from_slice(bytes)?;
                    let row = |item: &Item<'_>| {
                        item.row(&item.key(), view.as_slice(), self.typing)
                            .map(|row| Some((item.key(), row?)))
                            .transpose()
                    };
                    Ok((
                        reply
                            .items
                            .iter()
                            .filter_map(row)
                            .collect::<Result<Vec<_>, _>>()
                            .map_err(Error::custom)?,
                        reply.next_cursor,
                    ))
                },
            );
            let (page, cursor) = match reply {
                Err(refusal) if refusal.status() == 408 && limit > 1 => {
                    limit /= 2;
                    continue;
                }
                reply => reply?,
            };
            self.count += page.len();
            rows.extend(page);
            match cursor {
                _ if self.count > MAX_INSTANCES => {
                    return Err(JobError::permanent(format!(
                        "the batch and its neighbours are more than {MAX_INSTANCES} instances; use `orchestrator`, which holds none in memory"
                    )));
                }
                Some(cursor) if body["cursor"] == cursor => {
                    return Err(JobError::temporary(
                        "CDF promises more instances, and its cursor does not move",
                    ));
                }
                Some(cursor) => body["cursor"] = cursor.into(),
                None => return Ok(rows),
            }
        }
    }

    /// As [`list`](Self::list), with a filter that `narrow` makes of some of the instances at a time.
    pub(super) fn list_by(
        &mut self,
        selection: &Selection,
        view: Option<&View>,
        iris: &BTreeSet<String>,
        narrow: impl Fn(&[Instance]) -> Value,
    ) -> Result<Rows, JobError> {
        let (ids, mut rows) = (
            Vec::from_iter(iris.iter().filter_map(|iri| instance_of(iri))),
            Rows::new(),
        );
        for some in ids.chunks(PAGE) {
            rows.append(&mut self.list(selection, view, Some(narrow(some)))?);
        }
        Ok(rows)
    }

    /// Follows the relations that the shapes name until nothing new turns up, or where that is not enough takes whole views.
    /// `own` are the batch's views, in which its
    /// instances count as they were given.
    pub(super) fn neighbours(
        &mut self,
        batch: &Rows,
        (own, spaces): (&[View], &Spaces),
        needs: &Needs,
    ) -> Result<Vec<(Selection, Rows)>, JobError> {
        let is_given = |view: &View, key: &String| {
            batch.get(key).is_some_and(|row| {
                row.triples()
                    .any(|triple| triple[2] == format!("<{}>", view.id.class()))
            })
        };
        if needs.is_unanchored {
            let only_own = own
                .iter()
                .filter(|own| needs.views.iter().all(|view| view.id != own.id))
                .map(|view| (view, spaces.clone()));
            let whole = |(view, spaces): (&View, Spaces)| {
                let selection = Selection::of(&view.id, view.is_for_edges(), spaces);
                let mut rows = self.list(&selection, Some(view), None)?;
                rows.retain(|key, _| !is_given(view, key));
                Ok((selection, rows))
            };
            return needs
                .views
                .iter()
                .map(|view| (view, Spaces::All))
                .chain(only_own)
                .map(whole)
                .collect();
        }
        let predicates = BTreeSet::from_iter(
            needs
                .relations
                .iter()
                .map(|(view, name)| format!("<{}{name}>", view.vocabulary())),
        );
        let named = |rows: &Rows| {
            let objects = rows
                .values()
                .flat_map(Row::triples)
                .filter(|[_, predicate, _]| predicates.contains(*predicate));
            Vec::from_iter(
                objects
                    .filter_map(|[.., object]| object.strip_prefix('<')?.strip_suffix('>'))
                    .chain(rows.keys().map(String::as_str))
                    .map(String::from),
            )
        };
        let mut found = Vec::from_iter(needs.views.iter().map(|view| {
            (
                Selection::of(&view.id, view.is_for_edges(), Spaces::All),
                Rows::new(),
            )
        }));
        let (mut next, mut seen) = (named(batch), BTreeSet::new());
        while !next.is_empty() {
            let frontier =
                BTreeSet::from_iter(next.drain(..).filter(|iri| seen.insert(iri.clone())));
            for (view, (selection, known)) in needs.views.iter().zip(&mut found) {
                let mut rows = self.list_by(
                    selection,
                    Some(view),
                    &frontier,
                    |ids| json!({ "instanceReferences": ids }),
                )?;
                for (_, name) in needs.relations.iter().filter(|(id, name)| {
                    *id == view.id && needs.backward.contains(&(id.vocabulary() + name))
                }) {
                    let property = json!([
                        view.id.space,
                        format!("{}/{}", view.id.external_id, view.id.version),
                        name
                    ]);
                    let operator = if view.properties.get(name).is_some_and(|own| own.is_list()) {
                        "containsAny"
                    } else {
                        "in"
                    };
                    rows.append(&mut self.list_by(
                        selection,
                        Some(view),
                        &frontier,
                        |ids| json!({ operator: { "property": property, "values": ids } }),
                    )?);
                }
                let fetched = rows.len();
                rows.retain(|key, _| !known.contains_key(key) && !is_given(view, key));
                self.count = self.count.saturating_sub(fetched - rows.len());
                next.extend(named(&rows));
                known.extend(rows);
            }
        }
        Ok(found)
    }
}
