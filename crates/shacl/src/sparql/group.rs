//! Evaluates `GROUP BY` and the aggregate functions.

use foldhash::{HashMap, HashSet};
use plimsoll_rdf::vocab::xsd;
use plimsoll_rdf::{Term, TermId};
use spargebra::algebra::AggregateFunction;

use super::algebra::Aggregate;
use super::library::Arithmetic;
use super::plan::Grouping;
use super::run::{Flow, Row, check_row_count};
use super::tables::Cells;
use crate::eval::Evaluator;

/// A solution that is only aggregated takes much less memory than a row of a table, so this many
/// count as one against the limit on rows.
const SOLUTIONS_PER_ROW: usize = 8;

#[derive(Default)]
struct Group {
    key: Cells,
    /// For each of the group's solutions in turn, the argument of each aggregate.
    arguments: Cells,
}

/// Groups in the order in which they were first seen.
#[derive(Default)]
struct Groups {
    list: Vec<Group>,
    /// The index of each group but the first. There is often just one, which then needs no hashing.
    index_by_key: HashMap<Cells, usize>,
}

impl Groups {
    /// Returns the group of a solution, and adds it first if it is new.
    fn group_for(&mut self, key_vars: &[usize], row: &Row) -> &mut Group {
        let key = || key_vars.iter().map(|&var| row[var]);
        let index = match self.list.first() {
            Some(first) if !key().eq(first.key.iter().copied()) => *self
                .index_by_key
                .entry(key().collect())
                .or_insert(self.list.len()),
            _ => 0,
        };
        if index == self.list.len() {
            self.list.push(Group {
                key: key().collect(),
                arguments: Vec::new(),
            });
        }
        &mut self.list[index]
    }
}

impl<'a> Evaluator<'a> {
    /// Returns a row for each group, with its key and then its aggregates.
    pub(super) fn group(&mut self, grouping: &'a Grouping, row: &mut Row) -> Flow<Vec<Cells>> {
        let mut groups = self.collect_groups(grouping, row)?;
        // Without `GROUP BY` there is exactly one group, even if it is empty.
        if groups.is_empty() && grouping.keys.is_empty() {
            groups.push(Group::default());
        }
        groups
            .into_iter()
            .map(|group| self.finish_group(group, &grouping.aggregates))
            .collect()
    }

    fn collect_groups(&mut self, grouping: &'a Grouping, row: &mut Row) -> Flow<Vec<Group>> {
        let aggregates = &grouping.aggregates;
        let counts_distinct_solutions = aggregates
            .iter()
            .any(|aggregate| aggregate.distinct && aggregate.argument.is_none());
        // `COUNT(*)` has no argument, so an arbitrary term stands for each solution that it counts.
        let counted = Some(self.data.rdf_type);

        let mut groups = Groups::default();
        let mut distinct_solutions: HashSet<Cells> = HashSet::default();
        let mut solution_count = 0;
        self.run(&grouping.input, row, &mut |this, row| {
            let group = groups.group_for(&grouping.keys, row);
            let is_new = counts_distinct_solutions
                && distinct_solutions
                    .insert(grouping.input_vars.iter().map(|&var| row[var]).collect());
            for aggregate in aggregates {
                let argument = match &aggregate.argument {
                    Some(argument) => this.value(argument, row)?,
                    None if is_new || !aggregate.distinct => counted,
                    None => None,
                };
                group.arguments.push(argument);
            }
            solution_count += 1;
            check_row_count(solution_count / SOLUTIONS_PER_ROW + groups.list.len())
        })?;
        Ok(groups.list)
    }

    fn finish_group(&mut self, group: Group, aggregates: &[Aggregate]) -> Flow<Cells> {
        let mut cells = group.key;
        for (index, aggregate) in aggregates.iter().enumerate() {
            let arguments = group.arguments.iter().skip(index).step_by(aggregates.len());
            let mut values: Cells = arguments.copied().collect();
            if aggregate.distinct && aggregate.argument.is_some() {
                let mut seen = HashSet::default();
                values.retain(|&value| seen.insert(value));
            }
            cells.push(self.aggregate(&aggregate.function, &values)?);
        }
        Ok(cells)
    }

    /// Aggregates values. `None` among them is SPARQL's error value, which `COUNT`, `MIN`, `MAX`
    /// and `SAMPLE` skip, and the other functions pass on.
    fn aggregate(&mut self, function: &AggregateFunction, values: &Row) -> Flow<Option<TermId>> {
        let terms = self.data.terms;
        let bound = values.iter().copied().flatten();
        let by_sort_order = |a: &TermId, b: &TermId| self.sort_order(Some(*a), Some(*b));
        match function {
            AggregateFunction::Count => Ok(Some(self.integer_literal(bound.count()))),
            AggregateFunction::Min => Ok(bound.min_by(by_sort_order)),
            AggregateFunction::Max => Ok(bound.max_by(by_sort_order)),
            // The least term is a choice that does not depend on the order of the solutions.
            AggregateFunction::Sample => Ok(bound.min_by_key(|&id| terms.term(id))),
            _ if values.contains(&None) => Ok(None),
            AggregateFunction::GroupConcat { separator } => {
                let texts: Vec<_> = bound.map(|id| terms.term(id).text()).collect();
                let separator = separator.as_deref().unwrap_or(" ");
                self.spend_on_text(texts.iter().map(|text| text.len() + separator.len()).sum())?;
                Ok(Some(terms.intern(Term::string(&texts.join(separator)))))
            }
            AggregateFunction::Avg if !values.is_empty() => {
                let Some(sum) = self.sum(bound)? else {
                    return Ok(None);
                };
                let count = terms.term(self.integer_literal(values.len()));
                let average = Arithmetic::Divide.apply(&[sum.as_ref(), count])?;
                Ok(average.map(|average| terms.intern(average.as_ref())))
            }
            // This is `SUM`, or the average of nothing, which is also 0.
            _ => Ok(self.sum(bound)?.map(|sum| terms.intern(sum.as_ref()))),
        }
    }

    fn sum(&self, values: impl Iterator<Item = TermId>) -> Flow<Option<Term>> {
        let mut sum = Term::typed("0", xsd::INTEGER).into_owned();
        for value in values {
            match Arithmetic::Add.apply(&[sum.as_ref(), self.data.terms.term(value)])? {
                Some(new_sum) => sum = new_sum,
                None => return Ok(None),
            }
        }
        Ok(Some(sum))
    }

    fn integer_literal(&self, number: usize) -> TermId {
        self.data
            .terms
            .intern(Term::typed(&number.to_string(), xsd::INTEGER))
    }
}
