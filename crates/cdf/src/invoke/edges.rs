//! The payloads that count the edges of nodes: `edge_existence_event` and
//! `edge_existence_baseline`.
//!
//! A *payload* is a JSON request in the format of Cognite's package `cognite-data-quality`, sent by
//! a workflow in Cognite Data Fusion (CDF). These two each state one rule in their fields, which
//! becomes a `dqs:edgeExistenceConstraint`.

use std::collections::BTreeSet;
use std::sync::Arc;

use plimsoll_records::Instance;
use plimsoll_shacl::Shapes;
use serde_json::{Value, json};

use super::batch_check::{Batch, parse_instances, require_view};
use super::call::CheckReport;
use super::constraints::compile_constraint;
use super::fetcher::{Fetched, Fetcher};
use super::stored_check::{Purpose, StoredCheck};
use super::{Call, Payload, Result, refused};
use crate::identifier::validate_identifier;
use crate::selection::Selection;
use crate::view::InstanceKind;

/// The page size that `pages_processed` is counted in, unless the payload has a `page_size`.
const DEFAULT_PAGE_SIZE: u64 = 200;

/// Checks the nodes that are affected by the changed nodes or edges in the payload.
pub(super) fn edge_existence_event(call: &Call<'_>, payload: Payload<'_>) -> Result<Value> {
    let rule = EdgeRule::parse(payload)?;
    let sync_kind: String = payload.get("sync_kind")?.unwrap_or_else(|| "node".into());
    let catalog = &mut call.new_catalog();
    let view = require_view(catalog, &payload.view()?)?;
    let affected = match sync_kind.as_str() {
        "node" => AffectedNodes::from_nodes(payload)?,
        "edge" => AffectedNodes::from_edges(payload, &rule)?,
        _ => return Err(refused("`sync_kind` is `node` or `edge`")),
    };

    let mut fetcher = Fetcher::new(&call.estate.source_settings)?;
    let node_selection = Selection::for_view(&view.id, InstanceKind::Node, payload.spaces()?);
    let rows = fetcher.list_by_iri(&node_selection, &view, &affected.iris)?;
    let edges = rule.fetch_edges(&mut fetcher, &rows.keys().cloned().collect())?;
    let batch = Batch {
        views: vec![view],
        kind: InstanceKind::Node,
        rows,
        edges: Some(edges),
    };

    let mut report = batch.check(call, payload, Arc::clone(&rule.shapes), catalog)?;
    if affected.unknown_count > 0 {
        report.warnings.push(format!(
            "{} of the edges have no `{}`, so their nodes are not checked; \
             `edge_existence_baseline` finds them",
            affected.unknown_count,
            rule.checked_end()
        ));
    }
    let affected_count = affected.iris.len() as u64 + affected.unknown_count;
    let mut response = rule.response(&report);
    response["sync_kind"] = sync_kind.into();
    response["skipped"] = affected_count.saturating_sub(report.validated).into();
    Ok(response)
}

/// Checks all nodes of the view.
pub(super) fn edge_existence_baseline(call: &Call<'_>, payload: Payload<'_>) -> Result<Value> {
    let rule = EdgeRule::parse(payload)?;
    let shapes = Arc::clone(&rule.shapes);
    let purpose = Purpose::Edges(&rule.property);
    let check = StoredCheck::open(call, payload, shapes, purpose, &mut call.new_catalog())?;
    let report = check.run_in_full(call, payload)?;

    let page_size = payload
        .get("page_size")?
        .unwrap_or(DEFAULT_PAGE_SIZE)
        .max(1);
    let mut response = rule.response(&report);
    response["job_run_id"] = json!(check.job_run_id()?);
    response["pages_processed"] = report.validated.div_ceil(page_size).into();
    response["processed_total"] = report.tally.rows.into();
    response["resume_cursor"] = Value::Null;
    response["message"] = "the baseline is complete".into();
    Ok(response)
}

/// The rule that a payload states: how many edges of a type each node must have.
struct EdgeRule {
    id: String,
    /// The view's connection property that stands for the edges.
    property: String,
    edge_type: Instance,
    /// Whether the edges that end at a node are counted, and not those that start there.
    is_inwards: bool,
    shapes: Arc<Shapes>,
}

impl EdgeRule {
    fn parse(payload: Payload<'_>) -> Result<Self> {
        let property: String = payload.require("relation_property")?;
        let edge_type: Instance = payload.require("edge_type")?;
        validate_identifier("property", &property).map_err(refused)?;
        validate_identifier("space", &edge_type.space).map_err(refused)?;
        let id = payload
            .get("rule_id")?
            .unwrap_or_else(|| format!("edge_exists_{property}"));
        let direction: String = payload
            .get("direction")?
            .unwrap_or_else(|| "outwards".into());

        let type_name = format!("{}/{}", edge_type.space, edge_type.external_id);
        let fields = [
            ("dqs:connectionProperty", json!(property)),
            ("dqs:edgeType", json!(type_name)),
            ("dqs:direction", json!(direction)),
            ("dqs:minCount", json!(payload.get::<u32>("min_count")?)),
            ("dqs:maxCount", json!(payload.get::<u32>("max_count")?)),
            ("dqs:ruleId", json!(id)),
        ];
        Ok(Self {
            id,
            property,
            edge_type,
            is_inwards: direction == "inwards",
            shapes: compile_constraint(&payload.view()?, "dqs:edgeExistenceConstraint", &fields)?,
        })
    }

    /// Returns the name of the end of an edge at which the checked node is.
    fn checked_end(&self) -> &'static str {
        if self.is_inwards {
            "endNode"
        } else {
            "startNode"
        }
    }

    /// Fetches the edges that the rule counts for these nodes.
    fn fetch_edges(&self, fetcher: &mut Fetcher, nodes: &BTreeSet<String>) -> Result<Fetched> {
        let selection = Selection::Edges(self.edge_type.clone());
        let property = ["edge", self.checked_end()];
        let make_filter =
            |ids: &[Instance]| json!({ "in": { "property": property, "values": ids } });
        let rows = fetcher.list_in_chunks(&selection, None, nodes, make_filter)?;
        Ok(Fetched { selection, rows })
    }

    /// Returns the fields that the responses of both payloads have.
    fn response(&self, report: &CheckReport) -> Value {
        json!({
            "status": "success",
            "rule_id": self.id,
            "evaluated": report.validated,
            "skipped": 0,
            "violations": report.violations(),
            "records_posted": report.records_sent,
            "records_errors": [],
            "warnings": report.warnings,
        })
    }
}

/// The nodes whose count of edges an event may have changed.
#[derive(Default)]
struct AffectedNodes {
    iris: BTreeSet<String>,
    /// The number of edges that do not say which node they belong to.
    unknown_count: u64,
}

impl AffectedNodes {
    /// Reads the changed nodes, which the event has in its result set `n`.
    fn from_nodes(payload: Payload<'_>) -> Result<Self> {
        let mut affected = Self::default();
        for node in parse_instances(&payload.instances(Some("n"))?)? {
            if !node.is_deleted() {
                affected.iris.insert(node.key());
            }
        }
        Ok(affected)
    }

    /// Reads the changed edges, which the event has in its result set `e`.
    fn from_edges(payload: Payload<'_>, rule: &EdgeRule) -> Result<Self> {
        let mut affected = Self::default();
        for edge in parse_instances(&payload.instances(Some("e"))?)? {
            let node = if rule.is_inwards {
                edge.end_node
            } else {
                edge.start_node
            };
            if let Some(node) = node {
                affected.iris.insert(node.iri());
            } else {
                affected.unknown_count += 1;
            }
        }
        Ok(affected)
    }
}
