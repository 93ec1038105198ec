//! The cells that a `sql` line reads for one row: its own, and those of the rows that the query joins to it.
//!
//! SQLite does not say which rows a result came from, so the joins are taken from the equalities in the
//! query's text. A dataset that no equality leads to counts as read in full. So does every dataset of a query
//! that reads other rows of the checked one.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_contract::{Digester, JobError, Row, Schema};
use plimsoll_runtime::{InputReader, JobContext};

use crate::row_graph::Tables;
use crate::spec::analysis::reach::reads_sibling_rows;
use crate::spec::analysis::strictness::short_digest;
use crate::spec::analysis::tokens::{Language, Token, tokens};

/// A join that finds more rows counts as reading the whole dataset, whose digest is worked out only once.
const MAX_JOINED: usize = 1000;

pub(super) struct QueryReads {
    /// Every name in the query.
    names: BTreeSet<String>,
    /// Whether it selects `*`.
    has_wildcard: bool,
    /// The names that it equates, each pair in both orders.
    equalities: Vec<[String; 2]>,
    /// The datasets that it reads beside the checked one.
    others: Vec<String>,
    /// Whether it may read other rows of the checked dataset to judge one.
    reads_siblings: bool,
    /// By dataset, the digest of all the cells that the query may read.
    whole_digests: BTreeMap<String, String>,
}

impl QueryReads {
    pub(super) fn new(query: &str, datasets: Vec<String>, checked: &InputReader) -> Self {
        let (checked_if_read, others): (Vec<_>, Vec<_>) = datasets
            .into_iter()
            .partition(|dataset| dataset == checked.name());
        let reads_siblings = !checked_if_read.is_empty()
            && reads_sibling_rows(query, checked.name(), &checked.schema().key);
        let all = tokens(query, Language::Sql);
        let has_wildcard = all.windows(2).any(|pair| {
            pair[1].is("*")
                && ["select", "distinct", ",", "."]
                    .iter()
                    .any(|before| pair[0].is(before))
        });
        let is_dot = |at: usize| all.get(at).is_some_and(|token| token.is("."));
        // `orders.id` becomes `id`.
        let unqualified = all
            .iter()
            .enumerate()
            .filter(|&(at, _)| !is_dot(at) && !is_dot(at + 1));
        let tokens = Vec::from_iter(unqualified.map(|(_, token)| token));
        let names = tokens.iter().filter_map(|token| name(token)).collect();
        let pairs = (0..tokens.len()).flat_map(|at| equalities_at(&tokens[at..]));
        let equalities = pairs
            .flat_map(|[a, b]| [[a.clone(), b.clone()], [b, a]])
            .collect();
        Self {
            names,
            has_wildcard,
            equalities,
            others,
            reads_siblings,
            whole_digests: BTreeMap::new(),
        }
    }

    /// The places of the columns that the query reads from a dataset.
    pub(super) fn columns(&self, schema: &Schema) -> Vec<usize> {
        let is_read = |name: &str| self.has_wildcard || self.names.contains(&name.to_lowercase());
        let read = schema
            .current_columns()
            .filter(|(_, column)| is_read(&column.name));
        read.map(|(place, _)| place).collect()
    }

    /// A digest for each dataset, of the cells that the query reads in other rows to judge this one.
    pub(super) fn joined_cells(
        &mut self,
        job: &JobContext,
        tables: &Tables<'_>,
        checked: &InputReader,
        row: &Row,
    ) -> Result<Vec<String>, JobError> {
        if self.reads_siblings {
            let mut digests = vec![self.whole_digest(checked)?];
            for dataset in self.others.clone() {
                digests.push(self.whole_digest(tables.input(job, &dataset)?)?);
            }
            return Ok(digests);
        }
        let mut digests = BTreeMap::new();
        let mut reached = vec![(checked, vec![row.clone()])];
        while let Some((from, rows)) = reached.pop() {
            for dataset in &self.others {
                if digests.contains_key(dataset) {
                    continue;
                }
                let to = tables.input(job, dataset)?;
                if let Some(joined) = self.join(from.schema(), &rows, to)? {
                    let columns = self.columns(to.schema());
                    let cells = joined
                        .iter()
                        .map(|(key, row)| cells_text(key, row, &columns));
                    digests.insert(dataset.clone(), short_digest(cells));
                    reached.push((to, joined.into_values().collect()));
                }
            }
        }
        let others = self.others.clone();
        let digest = |dataset: String| match digests.remove(&dataset) {
            Some(digest) => Ok(digest),
            None => self.whole_digest(tables.input(job, &dataset)?),
        };
        others.into_iter().map(digest).collect()
    }

    /// By key, the rows that the equalities lead to. `None` if none leads there, or they find too many.
    fn join(
        &self,
        from: &Schema,
        rows: &[Row],
        to: &InputReader,
    ) -> Result<Option<BTreeMap<String, Row>>, JobError> {
        let mut joined = None::<BTreeMap<_, _>>;
        for [left, right] in &self.equalities {
            let Some((left, right)) = from.place(left).zip(to.schema().place(right)) else {
                continue;
            };
            let values = BTreeSet::from_iter(
                rows.iter()
                    .filter_map(|row| row.cell(left))
                    .map(String::from),
            );
            let values = Vec::from_iter(values);
            let joined = joined.get_or_insert_default();
            if matches!(&to.schema().key[..], [key] if to.schema().place(key) == Some(right)) {
                let found = to.get(&values)?;
                joined.extend(
                    values
                        .into_iter()
                        .zip(found)
                        .filter_map(|(key, row)| Some((key, row?))),
                );
            } else {
                while !to.index(right)? {}
                let found = to
                    .find(right, &values, MAX_JOINED + 1)?
                    .into_iter()
                    .flatten();
                joined.extend(found.map(|entity| (entity.key, entity.row)));
            }
        }
        Ok(joined.filter(|joined| joined.len() <= MAX_JOINED))
    }

    fn whole_digest(&mut self, input: &InputReader) -> Result<String, JobError> {
        if let Some(digest) = self.whole_digests.get(input.name()) {
            return Ok(digest.clone());
        }
        let columns = self.columns(input.schema());
        let mut digester = Digester::default();
        for page in input.pages() {
            for entity in page? {
                digester.update(cells_text(&entity.key, &entity.row, &columns).as_bytes());
            }
        }
        let digest = String::from(digester.finish().as_str());
        self.whole_digests
            .insert(input.name().into(), digest.clone());
        Ok(digest)
    }
}

fn cells_text(key: &str, row: &Row, columns: &[usize]) -> String {
    serde_json::json!([
        key,
        Vec::from_iter(columns.iter().map(|&place| row.cell(place)))
    ])
    .to_string()
}

fn name(token: &Token) -> Option<String> {
    matches!(token, Token::Word(_)).then(|| token.normal_form())
}

/// The pairs of names that `a = b`, `a IN (SELECT b` or `USING (a, b)` equates, if the tokens start so.
fn equalities_at(tokens: &[&Token]) -> Vec<[String; 2]> {
    let [first, rest @ ..] = tokens else {
        return Vec::new();
    };
    if first.is("using") {
        let listed = rest
            .iter()
            .take_while(|token| !token.is(")"))
            .filter_map(|token| name(token));
        return listed.map(|name| [name.clone(), name]).collect();
    }
    let right = match rest {
        [operator, right, ..] if operator.is("=") || operator.is("==") => Some(right),
        _ => {
            let is_filler = |token: &Token| {
                ["not", "in", "(", "select", "distinct"]
                    .iter()
                    .any(|word| token.is(word))
            };
            let (fillers, after) =
                rest.split_at(rest.iter().take_while(|token| is_filler(token)).count());
            after.first().filter(|_| {
                ["in", "select"]
                    .iter()
                    .all(|word| fillers.iter().any(|t| t.is(word)))
            })
        }
    };
    Vec::from_iter(
        name(first)
            .zip(right.and_then(|right| name(right)))
            .map(Into::into),
    )
}
