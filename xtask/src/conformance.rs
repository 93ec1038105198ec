//! Runs the W3C test suites through `plimsoll validate --format turtle`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use plimsoll_rdf::vocab::rdf;
use plimsoll_rdf::{MemoryGraph, Source, Term, TermId, TermRef};

const SH: &str = "http://www.w3.org/ns/shacl#";
const MF: &str = "http://www.w3.org/2001/sw/DataAccess/tests/test-manifest#";
const SHT: &str = "http://www.w3.org/ns/shacl-test#";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A suite, or any folder inside one
    folder: PathBuf,
    /// Fail unless exactly this many tests ran
    #[arg(long)]
    expect: Option<usize>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let plimsoll = crate::build_plimsoll()?;
    let (mut files, mut ran, mut failed) = (Vec::new(), 0, 0);
    find_turtle(&args.folder, &mut files).with_context(|| args.folder.display().to_string())?;
    files.sort();
    for file in files {
        // As the binary labels the first file of shapes, so that blank nodes of a one-file test can be compared.
        let manifest = Document(MemoryGraph::read(Source::file(&file).with_blank_scope(1))?);
        for test in manifest.instances(&format!("{SHT}Validate")) {
            ran += 1;
            if let Err(error) = run_test(&plimsoll, &file, &manifest, test) {
                failed += 1;
                println!("FAILED {}: {error:#}", file.display());
            }
        }
    }
    println!("{} of {ran} tests passed", ran - failed);
    ensure!(failed == 0, "{failed} failed");
    ensure!(
        args.expect.map_or(ran > 0, |expected| expected == ran),
        "{ran} is not the number of tests expected"
    );
    Ok(())
}

fn find_turtle(folder: &Path, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    for entry in folder.read_dir()? {
        let path = entry?.path();
        if path.is_dir() {
            find_turtle(&path, files)?;
        } else if path.extension().is_some_and(|extension| extension == "ttl") {
            files.push(path);
        }
    }
    Ok(())
}

fn run_test(plimsoll: &Path, file: &Path, manifest: &Document, test: TermId) -> Result<()> {
    let (action, expected) = (
        manifest.one(test, MF, "action")?,
        manifest.one(test, MF, "result")?,
    );
    let beside = |name| -> Result<PathBuf> {
        Ok(file.with_file_name(
            manifest
                .term(manifest.one(action, SHT, name)?)
                .text()
                .rsplit('/')
                .next()
                .unwrap_or_default(),
        ))
    };
    let (data, shapes) = (beside("dataGraph")?, beside("shapesGraph")?);
    let output = Command::new(plimsoll)
        .args(["validate", "--format", "turtle", "--shapes"])
        .args([&shapes, &data])
        .output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    if manifest.term(expected) == Term::Iri(&format!("{SHT}Failure")) {
        ensure!(
            output.status.code() == Some(2) && complaint.contains("error: "),
            "expected an error, and got {}",
            output.status
        );
        return Ok(());
    }
    ensure!(
        matches!(output.status.code(), Some(0 | 1)),
        "{}",
        complaint.trim()
    );
    let actual = Document(MemoryGraph::read(Source::reader(
        "the report",
        &output.stdout[..],
    ))?);
    let report = *actual
        .instances(&format!("{SH}ValidationReport"))
        .first()
        .context("there is no report")?;

    let conforms = manifest
        .term(manifest.one(expected, SH, "conforms")?)
        .text();
    ensure!(
        actual.term(actual.one(report, SH, "conforms")?).text() == conforms,
        "sh:conforms should be {conforms}"
    );
    ensure!(
        output.status.success() == (conforms == "true"),
        "the exit status disagrees with the report"
    );
    // A blank node in the manifest can be identified with one in a graph only if they are in one file.
    let labels = data == file && shapes == file;
    let [missing, extra] = unmatched(
        manifest.results(expected, "result", labels),
        actual.results(report, "result", labels),
    );
    ensure!(
        missing.is_empty() && extra.is_empty(),
        "missing {missing:#?}, extra {extra:#?}"
    );
    Ok(())
}

/// A validation result. The suite compares messages and details only where it expects some.
#[derive(Debug)]
struct Described {
    fields: Vec<String>,
    messages: Vec<String>,
    details: Vec<Described>,
}

impl Described {
    fn is_met_by(&self, actual: &Described) -> bool {
        self.fields == actual.fields
            && (self.messages.is_empty() || self.messages == actual.messages)
            && self
                .details
                .iter()
                .all(|detail| actual.details.iter().any(|other| detail.is_met_by(other)))
    }
}

fn unmatched(mut expected: Vec<Described>, mut actual: Vec<Described>) -> [Vec<Described>; 2] {
    expected.retain(|wanted| {
        actual
            .iter()
            .position(|found| wanted.is_met_by(found))
            .map(|at| actual.remove(at))
            .is_none()
    });
    [expected, actual]
}

struct Document(MemoryGraph);

impl Document {
    fn term(&self, id: TermId) -> TermRef<'_> {
        self.0.dictionary().term(id)
    }

    fn id(&self, iri: &str) -> Option<TermId> {
        self.0.dictionary().get(Term::Iri(iri))
    }

    fn instances(&self, class: &str) -> Vec<TermId> {
        self.id(rdf::TYPE)
            .zip(self.id(class))
            .map_or_else(Vec::new, |(a, class)| self.0.subjects(a, class).collect())
    }

    fn all(&self, node: TermId, namespace: &str, name: &str) -> Vec<TermId> {
        self.id(&format!("{namespace}{name}"))
            .map_or_else(Vec::new, |predicate| {
                self.0.objects(node, predicate).collect()
            })
    }

    fn one(&self, node: TermId, namespace: &str, name: &str) -> Result<TermId> {
        self.all(node, namespace, name)
            .first()
            .copied()
            .with_context(|| format!("{name} is missing"))
    }

    fn results(&self, node: TermId, property: &str, labels: bool) -> Vec<Described> {
        let describe = |result| {
            let values = |name| {
                let show = |id| match self.term(id) {
                    _ if name == "resultPath" => self.structure(id),
                    // Reading the report put its own scope in front.
                    Term::Blank(label) => {
                        format!(
                            "_:{}",
                            if labels {
                                label.trim_start_matches("d1-")
                            } else {
                                ""
                            }
                        )
                    }
                    term => term.to_string(),
                };
                let mut values: Vec<_> = self.all(result, SH, name).into_iter().map(show).collect();
                values.sort();
                values
            };
            let names = [
                "focusNode",
                "resultPath",
                "value",
                "resultSeverity",
                "sourceConstraintComponent",
                "sourceConstraint",
                "sourceShape",
            ];
            let fields = names
                .into_iter()
                .map(|name| format!("{name} {}", values(name).join(", ")))
                .collect();
            Described {
                fields,
                messages: values("resultMessage"),
                details: self.results(result, "detail", labels),
            }
        };
        self.all(node, SH, property)
            .into_iter()
            .map(describe)
            .collect()
    }

    /// A path, with its blank nodes written out.
    fn structure(&self, node: TermId) -> String {
        if !self.term(node).is_blank() {
            return self.term(node).to_string();
        }
        let mut parts: Vec<_> = self
            .0
            .triples([Some(node), None, None])
            .iter()
            .map(|t| format!("{} {}", self.term(t[1]), self.structure(t[2])))
            .collect();
        parts.sort();
        format!("[ {} ]", parts.join(" ; "))
    }
}
