//! What a table's rows are to become.

use std::collections::BTreeMap;

use plimsoll_contract::{ColumnType, Digest, EdgeType, Edges, JobError, Outcome, Schema};
use plimsoll_runtime::{OneOrMany, Product, Table, suggestion};
use serde::Deserialize;

use super::Columns;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Options {
    /// Only a source has one.
    pub(crate) file: Option<String>,
    pub(crate) key: OneOrMany<String>,
    class: Option<String>,
    mode: Option<Mode>,
    #[serde(default)]
    pub(crate) nulls: OneOrMany<String>,
    #[serde(default)]
    pub(crate) columns: BTreeMap<String, ColumnType>,
    space_column: Option<String>,
    edge: Option<EdgeOptions>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    /// The files together are the whole dataset.
    Snapshot,
    /// Each new file sets or deletes the rows that it names.
    Changes,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EdgeOptions {
    r#type: Option<String>,
    type_column: Option<String>,
    start: String,
    end: String,
}

impl EdgeOptions {
    fn resolve(&self, columns: &BTreeMap<String, ColumnType>) -> Result<Edges, String> {
        if let Some(column) = [&self.start, &self.end]
            .into_iter()
            .find(|&name| !matches!(columns.get(name), Some(ColumnType::Ref(_))))
        {
            return Err(format!(
                "an edge joins two rows, so `columns` must declare `{column}` as `{{ ref: DATASET }}`"
            ));
        }
        let kind = match (&self.r#type, &self.type_column) {
            (Some(name), None) if name.contains('/') => EdgeType::Fixed(name.clone()),
            (Some(name), None) => {
                return Err(format!("the type `{name}` must be written `space/externalId`"));
            }
            (None, Some(column)) => EdgeType::Column(column.clone()),
            _ => return Err("an edge needs either `type` or `type_column`".into()),
        };
        Ok(Edges::new(kind, self.start.clone(), self.end.clone()))
    }
}

/// Options that have been found sound.
pub(crate) struct Layout {
    pub(crate) options: Options,
    pub(crate) mode: Mode,
    edges: Option<Edges>,
}

impl Layout {
    /// An error names its option.
    pub(crate) fn new(options: Options, default: Mode) -> Result<Self, (&'static str, String)> {
        if options.key.0.is_empty() || options.key.0.contains(&String::new()) {
            return Err(("key", "the key must name at least one column".into()));
        }
        let edges = options
            .edge
            .as_ref()
            .map(|edge| edge.resolve(&options.columns))
            .transpose()
            .map_err(|cause| ("edge", cause))?;
        Ok(Self { mode: options.mode.unwrap_or(default), options, edges })
    }

    pub(crate) fn product(&self) -> Product {
        let references = self.options.columns.iter().filter_map(|(column, kind)| match kind {
            ColumnType::Ref(dataset) => Some((column.clone(), dataset.clone())),
            _ => None,
        });
        let mut table = Table::new(self.options.class.clone(), references.collect());
        table.edges.clone_from(&self.edges);
        Product::Table(table)
    }

    /// Of the options that decide what a file's rows become.
    pub(crate) fn reading(&self) -> Digest {
        Digest::of(
            [&self.options.key, &self.options.nulls].map(|list| Digest::of(&list.0).as_str().to_owned()),
        )
    }

    /// The columns that options other than the key name.
    pub(super) fn named_columns(&self) -> impl Iterator<Item = &String> {
        let Options { columns, space_column, edge, .. } = &self.options;
        columns.keys().chain(space_column).chain(edge.iter().flat_map(|edge| &edge.type_column))
    }

    /// Gives the outcome its schema, and a warning for each column that was there `before` and has gone.
    pub(crate) fn conclude(
        &self,
        columns: Columns<'_>,
        before: &Schema,
        outcome: &mut Outcome,
    ) -> Result<(), JobError> {
        let mut schema = columns.finish(self.options.class.clone());
        (schema.space, schema.edges) = (self.options.space_column.clone(), self.edges.clone());
        // Without any column no table has come yet.
        if let Some(name) =
            self.named_columns().find(|name| schema.place(name).is_none() && !schema.columns.is_empty())
        {
            let known = schema.current_columns().map(|(_, column)| column.name.as_str());
            return Err(JobError::permanent(format!(
                "no file has the declared column `{name}`; {}",
                suggestion(name, known)
            )));
        }
        let vanished = before.current_columns().filter(|(place, _)| schema.columns[*place].dropped);
        outcome.warnings.extend(
            vanished.map(|(_, column)| format!("the column `{}` is no longer in the files", column.name)),
        );
        outcome.schema = Some(schema);
        Ok(())
    }
}
