//! The payloads about some instances. They are checked in a store of their own, which goes with the call.

use std::collections::BTreeSet;
use std::sync::Arc;

use plimsoll_contract::{JobError, Timestamp};
use plimsoll_quality::binding::BASE;
use plimsoll_records::Api;
use plimsoll_shacl::{Dialect, Shapes};
use plimsoll_store::{SqlStore, Store};
use serde::Deserialize;
use serde_json::{Value, json};

use super::constraints::{EdgeRule, extensions};
use super::gather::{Gatherer, Rows};
use super::{Call, Done, NAMESPACE, Payload, Result, refused};
use crate::catalog::{Catalog, Question};
use crate::instances::{End, Item};
use crate::needs::Needs;
use crate::nodes::{Node, Nodes};
use crate::source::Given;
use crate::view::{Selection, Spaces, View, ViewId};

const CHECK: &str = "check";

struct Batch {
    views: Vec<View>,
    is_edge: bool,
    rows: Rows,
}

fn definition(catalog: &mut Catalog, id: &ViewId) -> Result<View> {
    id.verify().map_err(refused)?;
    catalog
        .get(Question::View(id.clone()))?
        .ok_or_else(|| refused(format!("CDF has no view {id}")))
}

fn parse<'a>(items: &[&'a Value]) -> Result<Vec<Item<'a>>> {
    let parse = |(n, item): (usize, &&'a Value)| {
        Item::deserialize(*item).map_err(|error| refused(format!("instance {}: {error}", n + 1)))
    };
    items.iter().enumerate().map(parse).collect()
}

impl Call<'_> {
    fn gatherer(&self) -> Result<Gatherer> {
        Ok(Gatherer {
            api: Api::new(&self.estate.reading.connection).map_err(JobError::from)?,
            typing: self.estate.reading.typing,
            count: 0,
        })
    }

    /// `edges` are those that the shapes count.
    fn judge(
        &self,
        payload: Payload<'_>,
        batch: Batch,
        shapes: Arc<Shapes>,
        edges: Option<(Selection, Rows)>,
        catalog: &mut Catalog,
    ) -> Result<Done> {
        let ((mut binding, streams), mut nodes) = (
            payload.binding(self.estate.stream_type.as_deref())?,
            Nodes::default(),
        );
        let Some(first) = batch.views.first().filter(|_| !batch.rows.is_empty()) else {
            return Ok(Done::default());
        };
        let needs = Needs::of(&shapes, &batch.views, &self.estate.views, catalog)?;
        let neighbours =
            self.gatherer()?
                .neighbours(&batch.rows, (&batch.views, &payload.spaces()?), &needs)?;
        let own = (
            Selection::of(&first.id, batch.is_edge, Spaces::All),
            batch.rows,
        );
        for (n, (selection, rows)) in [own].into_iter().chain(neighbours).chain(edges).enumerate() {
            let name = if n == 0 {
                "batch".into()
            } else {
                format!("neighbours_{n}")
            };
            binding.datasets.push((
                name.clone(),
                if n == 0 {
                    Some(BASE.into())
                } else {
                    selection.view().map(ViewId::vocabulary)
                },
            ));
            nodes.all.push(Node {
                name,
                kind: "source",
                handler: Arc::new(Given {
                    selection,
                    rows: rows.into_iter().collect(),
                }),
                keys: json!({}),
            });
        }
        (binding.view, binding.class) = (
            first.id.external_id.clone(),
            (batch.views.len() == 1).then(|| first.id.class()),
        );
        (binding.is_edge, binding.inverses, binding.partitions) =
            (batch.is_edge, needs.inverses, None);
        (nodes.are_transient, nodes.warnings) = (true, needs.warnings);
        nodes
            .check(
                CHECK,
                binding,
                Ok(shapes),
                streams.map(|own| (own, &self.estate.reading.connection)),
                NAMESPACE,
            )
            .map_err(refused)?;
        let folder = tempfile::tempdir().map_err(JobError::temporary)?;
        let store: Arc<dyn Store> = Arc::new(SqlStore::sqlite(
            folder.path().join("batch.db"),
            "batch",
            Arc::clone(self.clock),
        )?);
        self.run(
            &Self::project_of(move |expansion| nodes.add_to(expansion))?,
            &store,
            CHECK,
        )
    }
}

pub(super) fn validate_given(call: &Call<'_>, payload: Payload<'_>) -> Result<Value> {
    let (model, given, catalog) = (payload.view()?, payload.items(None)?, &mut call.catalog());
    let (shapes, items) = (
        payload.shapes(catalog, Dialect::CogniteBatch)?,
        parse(&given)?,
    );
    let views_of = |item: &Item<'_>| {
        Some(item.views())
            .filter(|own| !own.is_empty())
            .unwrap_or_else(|| [model.clone()].into())
    };
    let ids = BTreeSet::from_iter(
        items
            .iter()
            .filter(|own| own.deleted_time.is_none())
            .flat_map(views_of),
    );
    let views = ids
        .iter()
        .map(|id| definition(catalog, id))
        .collect::<Result<Vec<_>>>()?;
    let mut batch = Batch {
        is_edge: items.iter().any(|own| own.start_node.is_some()),
        views,
        rows: Rows::new(),
    };
    for item in &items {
        let (key, ids) = (item.key(), views_of(item));
        let views = Vec::from_iter(batch.views.iter().filter(|view| ids.contains(&view.id)));
        // Of several states of an instance, the last counts.
        match item
            .row(&key, &views, call.estate.reading.typing)
            .map_err(refused)?
        {
            Some(row) => batch.rows.insert(key, row),
            None => batch.rows.remove(&key),
        };
    }
    let done = call.judge(payload, batch, shapes, None, catalog)?;
    Ok(json!({
        "conforms": done.violations() == 0,
        "violation_count": done.violations(),
        "instance_count": done.validated,
        "records_posted": done.records,
        "records_error_count": 0,
        "rule_engine_results_posted": done.results,
        "rule_engine_inference_count": done.results,
        "warnings": done.warnings,
    }))
}

pub(super) fn instance(call: &Call<'_>, payload: Payload<'_>) -> Result<Value> {
    let mut response = validate_given(call, payload)?;
    response["globalRuleResults"] = extensions(call, payload, false)?;
    Ok(response)
}

/// The filter for a partition's range. The first also takes the instances that have no value to be in any.
fn range(payload: Payload<'_>, view: &ViewId, kind: &str) -> Result<Option<Value>> {
    let Some(range) = payload.raw("partition_range").map(Payload) else {
        return Ok(None);
    };
    let field = payload
        .get("partition_field")?
        .unwrap_or("lastUpdatedTime".to_owned());
    let is_built_in = ["lastUpdatedTime", "createdTime"].contains(&field.as_str());
    let property = if is_built_in {
        json!([kind, field])
    } else {
        json!([
            view.space,
            format!("{}/{}", view.external_id, view.version),
            field
        ])
    };
    let bound = |name| {
        let value: Value = range.need(name)?;
        let time = value
            .as_i64()
            .filter(|_| is_built_in)
            .and_then(|ms| Timestamp::from_millisecond(ms).ok());
        Ok::<_, super::InvokeError>(time.map_or(value, |time| format!("{time:.3}").into()))
    };
    let upper = if range.get("inclusive_max")? == Some(true) {
        "lte"
    } else {
        "lt"
    };
    let within = json!({ "range": { "property": property, "gte": bound("min_value")?, upper: bound("max_value")? } });
    let takes_the_rest = !is_built_in && payload.get::<u32>("partition_id")?.unwrap_or(0) == 0;
    Ok(Some(if takes_the_rest {
        json!({ "or": [within, { "not": { "exists": { "property": property } } }] })
    } else {
        within
    }))
}

pub(super) fn partitioned(call: &Call<'_>, payload: Payload<'_>) -> Result<Value> {
    let catalog = &mut call.catalog();
    let (shapes, view) = (
        payload.shapes(catalog, Dialect::CogniteBatch)?,
        definition(catalog, &payload.view()?)?,
    );
    let is_edge = payload.is_edge()?.unwrap_or(view.is_for_edges());
    let selection = Selection::of(&view.id, is_edge, payload.spaces()?);
    let rows = call.gatherer()?.list(
        &selection,
        Some(&view),
        range(payload, &view.id, selection.kind())?,
    )?;
    let done = call.judge(
        payload,
        Batch {
            views: vec![view],
            is_edge,
            rows,
        },
        shapes,
        None,
        catalog,
    )?;
    Ok(json!({
        "status": "completed",
        "partition_id": payload.raw("partition_id").unwrap_or(&json!(0)),
        "instances_validated": done.validated,
        "cumulative_validated": done.validated,
        "total_violations": done.violations(),
        "records_posted": done.records,
        "rule_engine_results_posted": done.results,
        "cursor_saved": false,
        "elapsed_seconds": call.seconds(),
        "warnings": done.warnings,
    }))
}

pub(super) fn edge_event(call: &Call<'_>, payload: Payload<'_>) -> Result<Value> {
    let (rule, kind, catalog) = (
        EdgeRule::of(payload)?,
        payload.get("sync_kind")?.unwrap_or("node".to_owned()),
        &mut call.catalog(),
    );
    let (side, view) = (
        if rule.inwards { "endNode" } else { "startNode" },
        definition(catalog, &payload.view()?)?,
    );
    let focus = |item: &Item<'_>| match if rule.inwards {
        &item.end_node
    } else {
        &item.start_node
    } {
        _ if kind == "node" => item.deleted_time.is_none().then(|| Some(item.key())),
        end => Some(end.as_ref().map(End::iri)),
    };
    let set = [("node", "n"), ("edge", "e")]
        .into_iter()
        .find(|own| own.0 == kind)
        .ok_or_else(|| refused("`sync_kind` is `node` or `edge`"))?
        .1;
    let (named, mut gatherer) = (
        Vec::from_iter(parse(&payload.items(Some(set))?)?.iter().filter_map(focus)),
        call.gatherer()?,
    );
    let (unknown, nodes) = (
        named.iter().filter(|own| own.is_none()).count(),
        BTreeSet::from_iter(named.into_iter().flatten()),
    );
    let rows = gatherer.list_by(
        &Selection::of(&view.id, false, payload.spaces()?),
        Some(&view),
        &nodes,
        |ids| json!({ "instanceReferences": ids }),
    )?;
    let selection = Selection::Edges(rule.edge_type.clone());
    let edges = gatherer.list_by(
        &selection,
        None,
        &rows.keys().cloned().collect(),
        |ids| json!({ "in": { "property": ["edge", side], "values": ids } }),
    )?;
    let mut done = call.judge(
        payload,
        Batch {
            views: vec![view],
            is_edge: false,
            rows,
        },
        Arc::clone(&rule.shapes),
        Some((selection, edges)),
        catalog,
    )?;
    done.warnings.extend((unknown > 0).then(|| format!("{unknown} of the edges have no `{side}`, so their nodes are not checked; `edge_existence_baseline` finds them")));
    let mut response = rule.response(&done);
    (response["sync_kind"], response["skipped"]) = (
        kind.into(),
        ((nodes.len() + unknown) as u64)
            .saturating_sub(done.validated)
            .into(),
    );
    Ok(response)
}
