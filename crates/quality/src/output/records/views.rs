//! Where the records of a view's check differ from those of a table's, so as to be what Cognite's dashboards expect.

use foldhash::HashMap;
use plimsoll_contract::{Finding, JobError, JobRunId, Record, Tally};
use plimsoll_rdf::Term;
use plimsoll_shacl::{Path, Rule};
use serde_json::{Map, Value, json};

use super::{CONTAINER, EDGES, Recorder, Subject, UNIQUENESS, object, present, property_name};
use crate::spec::Check;
use crate::spec::binding::Binding;
use crate::spec::{SPACE, STREAM};
use crate::validation::shortened;

const NAME: &str = "http://www.w3.org/ns/shacl#name";

pub(super) struct Style<'a> {
    check: &'a Check,
    binding: &'a Binding,
    /// Without any, a pass of the shapes would say nothing, and would replace the record of a check that has some.
    pub(super) has_shapes: bool,
    /// By shape and fingerprint.
    rules: HashMap<(String, String), &'a Rule>,
    /// Dashboards count a run's records as its instances, so those of uniqueness have a run of their own.
    uniqueness_run: String,
}

impl<'a> Style<'a> {
    pub(super) fn new(
        check: &'a Check,
        binding: &'a Binding,
        rules: &[&'a Rule],
        run: &JobRunId,
    ) -> Self {
        let has_shapes = rules.is_empty()
            || rules
                .iter()
                .any(|rule| ![UNIQUENESS, EDGES].contains(&rule.component()));
        let run = run.to_string();
        let own_run = run
            .rsplit_once('_')
            .filter(|_| has_shapes || binding.job_run_id.is_none())
            .map(|(start, time)| format!("{start}_uniqueness_{time}"));
        let rules = rules
            .iter()
            .map(|&rule| {
                (
                    (
                        rule.shape().to_string(),
                        format!("{:x}", rule.fingerprint()),
                    ),
                    rule,
                )
            })
            .collect();
        Self {
            check,
            binding,
            has_shapes,
            rules,
            uniqueness_run: own_run.unwrap_or(run),
        }
    }

    fn rule(&self, finding: &Finding) -> Option<&'a Rule> {
        self.rules
            .get(&(finding.shape.clone(), finding.fingerprint.clone()))
            .copied()
    }

    /// The `sh:name` of its constraint, or else of the named shape that has that.
    pub(super) fn name(&self, finding: &Finding) -> Option<String> {
        let of_shape = || {
            let (graph, terms) = (
                self.check.shapes.graph(),
                self.check.shapes.graph().dictionary(),
            );
            let name = graph
                .objects(
                    terms.get(Term::Iri(finding.named_shape.as_ref()?))?,
                    terms.get(Term::Iri(NAME))?,
                )
                .next()?;
            Some(terms.term(name).text())
        };
        self.rule(finding)
            .and_then(Rule::name)
            .or_else(of_shape)
            .map(String::from)
    }

    /// `token` is set for a `dqs:` constraint.
    pub(super) fn redescribe(
        &self,
        violation: &mut Map<String, Value>,
        finding: &Finding,
        token: Option<String>,
    ) {
        let constraint = self
            .rule(finding)
            .and_then(Rule::source_constraint)
            .filter(Term::is_iri);
        let (component, property) = token
            .as_deref()
            .and_then(|own| own.split_once("::"))
            .unzip();
        violation.remove("shaclName");
        violation.extend(object([
            ("sourceConstraintComponent", component.into()),
            ("resultPath", property.into()),
            ("sourceConstraint", constraint.map(Term::text).into()),
            (
                "shaclName",
                token.clone().or_else(|| self.name(finding)).into(),
            ),
        ]));
    }

    pub(super) fn restyle(&self, record: &mut Record, subject: &Subject) {
        let recording = &self.binding.recording;
        record.external_id = shortened(std::mem::take(&mut record.external_id));
        recording
            .records_container
            .iter()
            .for_each(|own| record.container.clone_from(own));
        recording
            .record_space
            .iter()
            .filter(|_| !recording.use_instance_space)
            .for_each(|own| record.space.clone_from(own));
        if let Subject::Unique(_) = subject {
            record
                .properties
                .insert("jobRunId".into(), self.uniqueness_run.as_str().into());
            if let Some(Value::Object(report)) = record.properties.get_mut("validationReport") {
                let first = report
                    .get("violations")
                    .map(|all| all[0].clone())
                    .unwrap_or_default();
                let fields =
                    ["propertyName", "duplicateValue", "duplicateCount", "ruleId"].into_iter();
                report.extend(
                    fields.filter_map(|name| Some((name.into(), first.get(name)?.clone()))),
                );
            }
        }
    }
}

impl Recorder<'_> {
    /// For each uniqueness rule of a view, whether it holds, if that is news. A pass that has ended is replaced too.
    pub(crate) fn groups(&self, tally: &Tally) -> Result<Vec<Record>, JobError> {
        let Some(style) = &self.style else {
            return Ok(Vec::new());
        };
        let (check, before) = (
            self.check,
            self.job
                .state()?
                .last_success
                .and_then(|job| job.outcome.tally),
        );
        let group = |rule: &Rule| {
            let (name, rule_set) = (check.rule_name(rule), check.rule_set(self.job).0);
            let holds = |tally: &Tally| tally.by_rule.get(&name).is_none_or(|count| *count == 0);
            (self.restates || before.as_ref().map(holds) != Some(holds(tally))).then_some(())?;
            let (property, holds) = (
                property_name(check, &rule.path().map(Path::to_string)?),
                holds(tally),
            );
            let (mut record, failed) = (
                Record::default(),
                Vec::from_iter((!holds).then(|| format!("dqs:UniquenessConstraint::{property}"))),
            );
            record.stream = check.options.stream_id.as_deref().unwrap_or(STREAM).into();
            record.space = check
                .options
                .records_space
                .as_deref()
                .unwrap_or(SPACE)
                .into();
            (record.external_id, record.container) = (
                format!("dq_{rule_set}_group_{property}_pass"),
                CONTAINER.into(),
            );
            record.properties = present(json!({
                "ruleSetId": rule_set,
                "ruleSetVersion": self.version,
                "jobRunId": style.uniqueness_run,
                "dataDomainExternalId": check.domain(),
                "validationType": "group_violation",
                "groupViolationType": holds.then_some("pass"),
                "passedValidation": holds,
                "ruleId": name,
                "failedConstraints": failed,
                "failedConstraintNames": failed,
                "resultSeverity": Vec::from_iter(failed.iter().map(|_| rule.severity().to_string())),
                "dimensions": Vec::from_iter(rule.dimension()),
                "validationReport": {
                    "violationCount": failed.len(),
                    "violations": [],
                    "propertyName": property,
                    "ruleId": name,
                    "result": if holds { "PASS" } else { "FAIL" },
                    "checkedAt": self.now,
                },
            }));
            style.restyle(&mut record, &Subject::Shapes);
            Some(record)
        };
        Ok(check
            .shapes
            .rules_for(self.tables.class())
            .into_iter()
            .filter(|rule| rule.component() == UNIQUENESS)
            .filter_map(group)
            .collect())
    }
}
