//! Tables as data for `validate`. With no project to say what their rows mean, the shapes do.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use plimsoll::connectors::TableRequest;
use plimsoll::contract::{ColumnType, MalformedRow, fold_name};
use plimsoll::rdf::vocab::rdf;
use plimsoll::rdf::{GraphBuilder, Term};
use plimsoll::runtime::{Namespace, datatype};
use plimsoll::shacl::Shapes;

use crate::output::say;

const SH: &str = "http://www.w3.org/ns/shacl#";

#[derive(clap::Args)]
#[command(next_help_heading = "Tables")]
pub(super) struct TableArgs {
    /// The class of the rows; give it once for each table [default: the class that the file is named after, or the only target]
    #[arg(long, value_name = "CLASS")]
    class: Vec<String>,
    /// The columns that identify a row [default: `id` if there is one, or else the line]
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    key: Vec<String>,
    /// A cell that means no value; give it once for each
    #[arg(long = "null", value_name = "TEXT")]
    nulls: Vec<String>,
    /// What comes before decimals, where a file leaves that open
    #[arg(long, value_parser = ["point", "comma"], value_name = "MARK")]
    decimal_mark: Option<String>,
    /// The order of day, month and year, where a file leaves that open
    #[arg(long, value_parser = ["dmy", "mdy", "ymd"], value_name = "ORDER")]
    date_order: Option<String>,
    /// The sheet of a workbook
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// Where a JSON document has its records, such as data.items
    #[arg(long, value_name = "PATH")]
    records: Option<String>,
    /// The encoding, if it is not UTF-8, UTF-16 or Windows-1252
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
}

/// A `.json` file is RDF if it starts like JSON-LD.
pub(super) fn is_table(path: &Path) -> bool {
    let is_linked = || {
        let mut head = Vec::new();
        let read = std::fs::File::open(path)
            .and_then(plimsoll::rdf::decode)
            .and_then(|text| {
                std::io::Read::read_to_end(&mut std::io::Read::take(text, 1 << 16), &mut head)
            });
        read.is_err()
            || ["\"@context\"", "\"@id\"", "\"@graph\""]
                .iter()
                .any(|word| String::from_utf8_lossy(&head).contains(word))
    };
    plimsoll::connectors::is_table(path)
        && !(plimsoll::rdf::Format::from_path(path).is_some() && is_linked())
}

fn split(iri: &str) -> (&str, &str) {
    iri.split_at(iri.rfind(['#', '/', ':']).map_or(0, |at| at + 1))
}

/// The file's name without its extensions.
fn dataset(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .split('.')
        .next()
        .unwrap_or_default()
        .replace(|c: char| !c.is_alphanumeric() && c != '-', "_")
}

impl TableArgs {
    /// Adds the rows' triples, and returns the malformed rows.
    pub(super) fn read(
        &self,
        paths: &[&PathBuf],
        shapes: &Shapes,
        data: &mut GraphBuilder,
    ) -> Result<Vec<MalformedRow>> {
        if self.class.len() > 1 && self.class.len() != paths.len() {
            bail!("give --class once, or once for each table");
        }
        let classes = paths
            .iter()
            .enumerate()
            .map(|(at, path)| self.class_of(path, at, paths, shapes))
            .collect::<Result<Vec<_>>>()?;
        // Files of one class are one dataset if their rows have keys, so that references reach them all.
        let datasets = BTreeMap::from_iter(
            classes
                .iter()
                .zip(paths)
                .rev()
                .map(|(class, path)| (class.as_str(), dataset(path))),
        );
        let mut flaws = Vec::new();
        for (path, class) in paths.iter().zip(&classes) {
            let (namespace, mut request) =
                (Namespace::new(split(class).0), TableRequest::default());
            let is_only = classes.iter().filter(|own| *own == class).count() == 1;
            let known = Known::of(shapes, class, &datasets);
            (request.key, request.nulls, request.columns, request.names) = (
                self.key.clone(),
                self.nulls.clone(),
                known.kinds,
                known.predicates.keys().cloned().collect(),
            );
            (request.decimal_mark, request.date_order) =
                (self.decimal_mark.clone(), self.date_order.clone());
            (request.sheet, request.records, request.encoding) = (
                self.sheet.clone(),
                self.records.clone(),
                self.encoding.clone(),
            );
            let table = request
                .read(path)
                .map_err(|error| error.reworded(as_flags))?;
            // Flaws become results.
            let is_about_flaw =
                |warning: &str| {
                    table.schema.flaws.iter().any(|flaw| {
                        warning.starts_with(&format!("{}: {}", flaw.place(), flaw.cause))
                    })
                };
            table
                .warnings
                .iter()
                .filter(|warning| !is_about_flaw(warning))
                .for_each(|warning| say(format_args!("warning: {warning}")));
            let names = Vec::from_iter(table.schema.columns.iter().map(|own| own.name.as_str()));
            if !table.rows.is_empty()
                && !shapes.reach(Some(class)).direct.is_empty()
                && !names
                    .iter()
                    .any(|&name| known.predicates.contains_key(name))
            {
                bail!(
                    "{}: the shapes name none of its columns, `{:.200}`; does it have a header?",
                    path.display(),
                    names.join("`, `")
                );
            }
            // Rows that share an id stay apart, for a shape to find.
            let id = table.schema.place("id").filter(|&place| {
                let mut ids = std::collections::HashSet::new();
                self.key.is_empty()
                    && table
                        .rows
                        .iter()
                        .all(|(_, row)| row.cell(place).is_some_and(|id| ids.insert(id)))
            });
            let name = if id.is_some() || !self.key.is_empty() || is_only {
                datasets[class.as_str()].clone()
            } else {
                format!("{}-{}", dataset(path), flaws.len())
            };
            let predicates = Vec::from_iter(table.schema.columns.iter().map(|own| {
                known
                    .predicates
                    .get(&own.name)
                    .cloned()
                    .unwrap_or_else(|| namespace.iri(&own.name))
            }));
            for (key, row) in &table.rows {
                let subject =
                    namespace.entity(&name, id.and_then(|place| row.cell(place)).unwrap_or(key));
                data.insert([subject.as_ref(), Term::Iri(rdf::TYPE), Term::Iri(class)]);
                for ((column, predicate), cell) in table
                    .schema
                    .columns
                    .iter()
                    .zip(&predicates)
                    .zip(row.cells())
                {
                    let kind = column.kind.as_ref().unwrap_or(&ColumnType::Text);
                    match (cell, known.datatypes.get(&column.name)) {
                        (None, _) => {}
                        (Some(cell), Some(own)) => data.insert([
                            subject.as_ref(),
                            Term::Iri(predicate),
                            Term::typed(&kind.standard_form(cell), own),
                        ]),
                        (Some(cell), None) => namespace.with_term(kind, cell, |object| {
                            data.insert([subject.as_ref(), Term::Iri(predicate), object])
                        }),
                    }
                }
            }
            flaws.push(table.schema.flaws);
        }
        Ok(flaws.concat())
    }

    fn class_of(
        &self,
        path: &Path,
        at: usize,
        all: &[&PathBuf],
        shapes: &Shapes,
    ) -> Result<String> {
        let (classes, given, graph) = (
            shapes.target_classes(),
            self.class.get(at).or(self.class.first()),
            shapes.graph(),
        );
        let parameter = graph.dictionary().get(Term::Iri(&format!("{SH}class")));
        let others = parameter
            .into_iter()
            .flat_map(|own| graph.triples([None, Some(own), None]))
            .map(|triple| graph.dictionary().term(triple[2]).text());
        let known = Vec::from_iter(classes.iter().map(String::as_str).chain(others));
        let named = |name: &str| {
            known.iter().find(|class| {
                let own = fold_name(split(class).1);
                [
                    format!("{own}s"),
                    format!("{own}es"),
                    format!("{}ies", own.trim_end_matches('y')),
                    own,
                ]
                .contains(&fold_name(name))
            })
        };
        let found = match given {
            Some(name) if name.contains(':') => Some(shapes.prefixes().expand(name)),
            None if classes.len() == 1 && all.iter().all(|own| named(&dataset(own)).is_none()) => {
                classes.first().cloned()
            }
            _ => named(&given.cloned().unwrap_or_else(|| dataset(path))).map(|&class| class.into()),
        };
        let names = Vec::from_iter(classes.iter().map(|class| split(class).1)).join("`, `");
        found.with_context(|| {
            format!(
                "{}: name the class of its rows with --class; the shapes target `{names}`",
                path.display()
            )
        })
    }
}

/// A source's options are flags here.
fn as_flags(cause: &str) -> String {
    let options = ["decimal_mark", "date_order", "sheet", "records", "encoding"];
    let cause = cause.replace(
        ", or declare the column as `text`",
        ", or give the column `sh:datatype xsd:string`",
    );
    options.iter().fold(cause, |cause, option| {
        let flag = format!("`--{}", option.replace('_', "-"));
        cause
            .replace(&format!("`{option}:"), &flag)
            .replace(&format!("`{option}`"), &format!("{flag}`"))
    })
}

/// What the shapes say of a class's columns, by their local names.
#[derive(Default)]
struct Known {
    predicates: BTreeMap<String, String>,
    kinds: BTreeMap<String, ColumnType>,
    /// Those that no column type has, such as `xsd:int`.
    datatypes: BTreeMap<String, String>,
}

impl Known {
    fn of(shapes: &Shapes, class: &str, datasets: &BTreeMap<&str, String>) -> Self {
        use ColumnType::{Boolean, Date, Decimal, Float, Integer, Json, Text, Timestamp};
        let (graph, mut known) = (shapes.graph(), Self::default());
        let local = |iri: &str| {
            Namespace::new(split(iri).0)
                .text(Term::Iri(iri))
                .into_owned()
        };
        let own = shapes.vocabulary().filter(|iri| {
            split(iri).0 == split(class).0 && !split(iri).1.starts_with(char::is_uppercase)
        });
        known.predicates.extend(
            own.map(String::from)
                .chain(shapes.reach(Some(class)).direct)
                .map(|iri| (local(&iri), iri)),
        );
        for rule in shapes.rules_for(Some(class)) {
            let Some(plimsoll::shacl::Path::Predicate(path)) = rule.path() else {
                continue;
            };
            let value = |name: &str| {
                let [shape, parameter] = [rule.shape(), Term::Iri(&format!("{SH}{name}"))]
                    .map(|term| graph.dictionary().get(term));
                graph
                    .objects(shape?, parameter?)
                    .next()
                    .map(|id| graph.dictionary().term(id).text().to_owned())
            };
            if let Some(wanted) = value("datatype") {
                let kind = [
                    Integer, Decimal, Float, Boolean, Date, Timestamp, Json, Text,
                ]
                .into_iter()
                .find(|own| datatype(own) == wanted);
                known
                    .datatypes
                    .extend(kind.is_none().then(|| (local(path), wanted.clone())));
                let near = || match split(&wanted).1 {
                    "float" => Float,
                    "dateTimeStamp" => Timestamp,
                    name if ["int", "integer", "long", "short", "byte"]
                        .iter()
                        .any(|end| name.to_lowercase().ends_with(end)) =>
                    {
                        Integer
                    }
                    _ => Text,
                };
                known.kinds.insert(local(path), kind.unwrap_or_else(near));
            } else if let Some(class) = value("class") {
                known.kinds.insert(
                    local(path),
                    ColumnType::Ref(
                        datasets
                            .get(class.as_str())
                            .cloned()
                            .unwrap_or_else(|| local(&class)),
                    ),
                );
            } else if value("nodeKind").is_some_and(|kind| kind.ends_with("#IRI"))
                || value("node").is_some()
            {
                known.kinds.entry(local(path)).or_insert_with(|| {
                    ColumnType::Ref(datasets.get(class).cloned().unwrap_or_default())
                });
            }
        }
        known
    }
}
