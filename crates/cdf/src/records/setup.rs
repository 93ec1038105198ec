//! Makes the streams, containers and record views that are missing. It changes none that exist.

use plimsoll_contract::{JobError, Record};
use plimsoll_quality::binding::Recording;
use plimsoll_quality::{CONTAINER, RESULTS};
use plimsoll_records::{Api, Source};
use serde_json::{Map, Value, json};

use crate::view::verify;

/// By type. A list ends in `[]`, and a property that must be there in `!`.
type Properties = [(&'static str, &'static str); 4];

const RECORD: Properties = [
    (
        "text",
        "ruleSetId! ruleSetVersion! jobRunId! validationType groupViolationType ruleId focusNode dataDomainExternalId \
              resultSeverity[] failedConstraints[] failedConstraintNames[] sourceShape[] dimensions[]",
    ),
    ("boolean", "passedValidation"),
    ("direct", "focusNodeInstance"),
    ("json", "validationReport"),
];
const RESULT: Properties = [
    (
        "text",
        "ruleSetId! ruleSetVersion! ruleId! runId! resultType focusNode resultValue dataDomainExternalId",
    ),
    ("timestamp", "producedAt"),
    ("direct", "focusNodeInstance causedBy[]"),
    ("json", "resultPayload"),
];

#[derive(Clone, Debug)]
pub(crate) struct Streams {
    /// Of the validation records, unless each is in its instance's.
    record_space: Option<String>,
    /// Of the containers.
    pub(super) space: String,
    pub(crate) records: Source,
    pub(crate) results: Source,
    template: String,
}

impl Streams {
    pub(crate) fn new(recording: &Recording, stream_type: Option<&str>) -> Result<Self, String> {
        let space = recording.records_space.as_deref().unwrap_or("dataQuality");
        let stream = recording
            .stream_id
            .as_deref()
            .unwrap_or("dq_validation_stream");
        let records = Source::new(
            stream,
            space,
            recording.records_container.as_deref().unwrap_or(CONTAINER),
        );
        let results = Source::new(
            recording.rule_engine_stream_id.as_deref().unwrap_or(stream),
            space,
            recording
                .rule_engine_container
                .as_deref()
                .unwrap_or(RESULTS),
        );
        for own in [&records, &results] {
            verify("stream", &own.stream)
                .and(verify("space", &own.space))
                .and(verify("container", &own.container))?;
        }
        let template = match stream_type.unwrap_or("immutable").trim() {
            own if own.eq_ignore_ascii_case("immutable") => "BasicArchive",
            own if own.eq_ignore_ascii_case("mutable") => "BasicLiveData",
            own => own,
        };
        recording
            .record_space
            .iter()
            .try_for_each(|own| verify("space", own))?;
        let record_space = (!recording.use_instance_space)
            .then(|| recording.record_space.as_deref().unwrap_or(space).into());
        Ok(Self {
            record_space,
            space: space.into(),
            records,
            results,
            template: template.into(),
        })
    }

    /// One that was made for another place is left out, since the scan that followed that change has made it again.
    pub(super) fn takes(&self, record: &Record) -> bool {
        let is_in = |own: &Source| own.stream == record.stream && own.container == record.container;
        is_in(&self.results) && record.space == self.space
            || is_in(&self.records)
                && self
                    .record_space
                    .as_ref()
                    .is_none_or(|own| *own == record.space)
    }

    /// Returns warnings. What it may not look at is taken to exist, since a write will tell.
    pub(super) fn ensure(&self, api: &Api) -> Result<Vec<String>, JobError> {
        let mut warnings = Vec::new();
        for (
            Source {
                stream,
                space,
                container,
                ..
            },
            properties,
        ) in [(&self.records, RECORD), (&self.results, RESULT)]
        {
            let failed = |what: String| {
                move |refusal| {
                    JobError::from(refusal).reworded(|cause| {
                        format!("{what} is missing, and could not be made: {cause}")
                    })
                }
            };
            match api.get(&["streams", stream], &[]) {
                Err(refusal) if matches!(refusal.status(), 400 | 404) => {
                    let made = api.post(&["streams"], &json!({ "items": [{ "externalId": stream, "settings": { "template": { "name": self.template } } }] }));
                    made.map(drop)
                        .or_else(|own| {
                            if own.status() == 409 {
                                Ok(())
                            } else {
                                Err(own)
                            }
                        })
                        .map_err(failed(format!("the stream `{stream}`")))?;
                }
                found => drop(found?),
            }
            let is_missing = |kind, id: Value| match api
                .post(&["models", kind, "byids"], &json!({ "items": [id] }))
            {
                Err(refusal) if refusal.status() == 403 => Ok(false),
                reply => Ok::<_, JobError>(reply?["items"][0].is_null()),
            };
            let make = |kind, item: Value| api.post(&["models", kind], &json!({ "items": [item] }));
            if !is_missing(
                "containers",
                json!({ "space": space, "externalId": container }),
            )? {
                continue;
            } else if is_missing("spaces", json!({ "space": space }))? {
                make("spaces", json!({ "space": space }))
                    .map_err(failed(format!("the space `{space}`")))?;
            }
            let (mut declared, mut mapped) = (Map::new(), Map::new());
            for (kind, word) in properties
                .iter()
                .flat_map(|(kind, words)| words.split_whitespace().map(move |word| (kind, word)))
            {
                let name = word.trim_end_matches(['!', '[', ']']);
                declared.insert(name.into(), json!({ "type": { "type": kind, "list": word.ends_with(']') }, "nullable": !word.ends_with('!') }));
                mapped.insert(name.into(), json!({ "container": { "type": "container", "space": space, "externalId": container }, "containerPropertyIdentifier": name }));
            }
            make("containers", json!({ "space": space, "externalId": container, "usedFor": "record", "properties": declared })).map_err(failed(format!("the container `{container}`")))?;
            let view = make(
                "views",
                json!({ "space": space, "externalId": container, "version": "v1", "streamId": [stream], "properties": mapped }),
            );
            warnings.extend(view.err().map(|refusal| {
                format!("the record view `{container}` was not made: CDF {refusal}")
            }));
        }
        Ok(warnings)
    }
}
