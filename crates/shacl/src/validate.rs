//! Validates a whole graph that is in memory.
//!
//! The calling thread finds the focus nodes of each shape. All cores then validate them in chunks,
//! and the results are sorted, so that the report does not depend on the number of threads.

use plimsoll_rdf::{Graph, MemoryGraph, Term, TermId};

use crate::error::Result;
use crate::eval::{Evaluator, Settings, sorted_unique};
use crate::model::ShapeId;
use crate::parallel::{CHUNK_SIZE, split_off_thread_local};
use crate::{Diagnostic, Error, Options, Report, Shapes, ValidationResult};

impl Shapes {
    /// Validates a graph.
    ///
    /// # Errors
    /// Fails if a constraint or a target cannot be evaluated.
    pub fn validate(&self, data: &MemoryGraph) -> Result<Report, Error> {
        self.validate_with(data, &Options::new())
    }

    /// Validates a graph with options, which may choose some of its nodes or some of the shapes.
    ///
    /// # Errors
    /// Fails if a constraint or a target cannot be evaluated, or if the options name a shape that
    /// does not exist.
    pub fn validate_with(&self, data: &MemoryGraph, options: &Options) -> Result<Report, Error> {
        let view = data.view();
        let settings = Settings {
            now: options.time(),
            ..Settings::default()
        };
        let mut evaluator = Evaluator::new(self, &view, settings);
        let chosen_nodes = chosen_nodes(options, &view);

        let mut report = Report::default();
        let mut nodes_by_shape = Vec::new();
        for shape in self.chosen_shapes(options)? {
            let mut nodes = nodes_to_validate(&mut evaluator, shape, &chosen_nodes, options)?;
            let shape_node = Term::clone(&self.shape(shape).node);
            report.focus_node_counts.push((shape_node, nodes.len()));

            for node in split_off_thread_local(&mut nodes, data) {
                evaluator.validate(shape, node, &mut report.results)?;
            }
            nodes_by_shape.push((shape, nodes));
        }

        let chunks = split_into_chunks(&nodes_by_shape);
        let node_count: usize = chunks.iter().map(|chunk| chunk.focus_nodes.len()).sum();
        let thread_count = if node_count > CHUNK_SIZE {
            options.thread_count()
        } else {
            1
        };
        let results =
            self.map_in_parallel(data, &mut evaluator, &chunks, thread_count, validate_chunk)?;

        report.results.extend(results.into_iter().flatten());
        report
            .results
            .sort_unstable_by(ValidationResult::report_order);
        Ok(report)
    }

    /// Returns the shapes that the options name, or else every shape that has targets.
    fn chosen_shapes(&self, options: &Options) -> Result<Vec<ShapeId>> {
        if options.shapes.is_empty() {
            return Ok(self.root_shapes.clone());
        }
        for name in &options.shapes {
            if !self.shapes.iter().any(|shape| *shape.node == *name) {
                let name = self.prefixes().shorten(name.as_ref());
                return Err(Error::Shapes(Box::new(Diagnostic {
                    file: String::new(),
                    line: None,
                    message: format!("there is no shape {name}"),
                })));
            }
        }
        let chosen = (0..self.shapes.len())
            .map(ShapeId)
            .filter(|&id| options.shapes.contains(&self.shape(id).node));
        Ok(chosen.collect())
    }
}

/// Returns the sorted ids of the focus nodes that the options name.
fn chosen_nodes(options: &Options, graph: &impl Graph) -> Vec<TermId> {
    let ids = options
        .focus_nodes
        .iter()
        .map(|node| graph.terms().intern(node.as_ref()));
    sorted_unique(ids.collect())
}

/// Returns the sorted focus nodes that the options leave for `shape`.
fn nodes_to_validate(
    evaluator: &mut Evaluator<'_>,
    shape: ShapeId,
    chosen_nodes: &[TermId],
    options: &Options,
) -> Result<Vec<TermId>> {
    if chosen_nodes.is_empty() {
        return evaluator.focus_nodes(shape);
    }
    // When both nodes and shapes are chosen, targets are ignored.
    if !options.shapes.is_empty() {
        return Ok(chosen_nodes.to_vec());
    }
    let mut nodes = evaluator.focus_nodes(shape)?;
    nodes.retain(|node| chosen_nodes.binary_search(node).is_ok());
    Ok(nodes)
}

/// Some focus nodes of one shape, which one thread validates.
struct Chunk<'a> {
    shape: ShapeId,
    focus_nodes: &'a [TermId],
}

fn split_into_chunks(nodes_by_shape: &[(ShapeId, Vec<TermId>)]) -> Vec<Chunk<'_>> {
    let mut chunks = Vec::new();
    for (shape, nodes) in nodes_by_shape {
        for focus_nodes in nodes.chunks(CHUNK_SIZE) {
            chunks.push(Chunk {
                shape: *shape,
                focus_nodes,
            });
        }
    }
    chunks
}

fn validate_chunk(
    evaluator: &mut Evaluator<'_>,
    chunk: &Chunk<'_>,
) -> Result<Vec<ValidationResult>> {
    let mut results = Vec::new();
    for &node in chunk.focus_nodes {
        evaluator.validate(chunk.shape, node, &mut results)?;
    }
    Ok(results)
}
