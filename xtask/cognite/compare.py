"""Compares Plimsoll with Cognite's package cognite-data-quality, on the same stand-in server.

Usage: compare.py URL PLIMSOLL PROJECT

"Theirs" is the package's result, and "ours" is Plimsoll's. The script fails on any difference
that is not explained by a known weakness of the package.
"""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from cognite.client import data_modeling as dm

from clients import PROJECT_PATH, Json, connect, read_records
from package import MODEL, RULE_SET, call_deployed_handler, run_validation, valve_violations

URL, PLIMSOLL, PROJECT = sys.argv[1:]
RULES = Path(PROJECT, "shacl_rules/valves.ttl")
MAX_REPORTED = 12

# The property whose `sh:class` constraint the package fails wrongly.
VENDOR = "http://purl.org/cognite/plant/Valve/vendor"

# The package's known weaknesses.
UNLOADED_NEIGHBOUR = "sh:class loads no neighbour, and so fails a sound reference"
ENCODED_FOCUS_NODE = "a rule result's focusNodeInstance stays percent-encoded"
ENCODED_ID_PASSES = (
    "run_validation's record passes a failing instance whose id needs percent-encoding"
)
COUNTS_NEIGHBOURS = "a response also counts the results on neighbours"
TRUNCATED_UNIQUENESS = "uniqueness sees only the first 101 values"

# The fields of a record that differ from run to run.
RUN_FIELDS = ("jobRunId", "runId", "producedAt")
# The lists in a record whose order has no meaning.
UNORDERED_FIELDS = (
    "resultSeverity",
    "failedConstraints",
    "failedConstraintNames",
    "sourceShape",
    "dimensions",
)
# The fields that are compared in a record's report, and in each of the report's violations.
REPORT_FIELDS = ("violationCount", "duplicateCount", "duplicateValue")
VIOLATION_FIELDS = (
    "sourceConstraintComponent",
    "resultSeverity",
    "resultPath",
    "dimension",
    "shaclName",
)

client = connect(URL)
# The number of differences that each known weakness explains.
explained: Counter[str] = Counter()
unexplained: list[str] = []


class Violation(NamedTuple):
    focus_node: str | None
    component: str
    path: str | None
    value: str | None


def main() -> None:
    run_plimsoll("run")
    for stream in ("deployed", "unique"):
        item = {"externalId": stream, "settings": {"template": {"name": "BasicArchive"}}}
        client.post(f"{PROJECT_PATH}/streams", json={"items": [item]})

    our_records = read_records(client, "quality")
    their_result = run_validation(client, RULES, "local")
    compare_violations(their_violations(their_result), our_violations())
    compare_validation_records(our_records)
    compare_payloads(our_records)
    compare_uniqueness(our_records)

    for weakness, count in explained.items():
        print(f"{count} differences: {weakness}")
    if unexplained:
        summary = f"{len(unexplained)} differences are not explained"
        raise SystemExit("\n".join([*unexplained[:MAX_REPORTED], summary]))


def run_plimsoll(*args: str, stdin: Json | None = None) -> Json:
    command = [PLIMSOLL, *args, "--format=json", "--project", PROJECT]
    process = subprocess.run(
        command, input=json.dumps(stdin), capture_output=True, text=True, check=False
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return json.loads(process.stdout)


def expect_equal(subject: str, theirs: object, ours: object) -> None:
    """Notes an unexplained difference, if there is one."""
    if theirs != ours:
        unexplained.append(f"{subject}\n  theirs: {theirs}\n  ours:   {ours}")


def their_violations(result: object) -> Counter[Violation]:
    return Counter(
        Violation(
            focus_node=violation.focusNode,
            component=violation.sourceConstraintComponent.split("#")[1],
            path=violation.resultPath,
            value=violation.value,
        )
        for violation in valve_violations(result)
    )


def our_violations() -> Counter[Violation]:
    """Returns Plimsoll's violations of standard SHACL constraints."""
    return Counter(
        Violation(
            focus_node=plain_text(finding["focus_node"]),
            component=finding["component"],
            path=plain_text(finding["path"]),
            value=plain_text(finding["value"]),
        )
        for finding in run_plimsoll("violations", "Valve_quality")["results"]
        if finding["component"].endswith("Component")
    )


def plain_text(term: str | None) -> str | None:
    """Returns the IRI or the literal's text of a term in N-Triples syntax."""
    if not term:
        return term
    if term.startswith("<"):
        return term[1:-1]
    closing_quote = term.rindex('"')
    return json.loads(term[: closing_quote + 1])


def compare_violations(theirs: Counter[Violation], ours: Counter[Violation]) -> None:
    assert len(ours) > 100
    only_theirs = theirs - ours
    explained[UNLOADED_NEIGHBOUR] += sum(violation.path == VENDOR for violation in only_theirs)
    missed = [violation for violation in only_theirs if violation.path != VENDOR]
    expect_equal("violations", missed, [])
    expect_equal("violations", [], list(ours - theirs))
    print(f"{(ours & theirs).total()} violations are the same")


def compare_validation_records(our_records: dict[str, Json]) -> None:
    """Compares the records about valves that the package's `run_validation` wrote."""
    comparable = {}
    for record_id, record in read_records(client, "local").items():
        if not record_id.startswith("dq_valves_site_valve"):
            continue
        needs_encoding = record_id != quote(record_id)
        if needs_encoding and our_records[record_id]["failedConstraints"]:
            explained[ENCODED_ID_PASSES] += 1
            expect_equal(record_id, record["failedConstraints"], [])
        else:
            comparable[record_id] = record
    compare_records(comparable, our_records)


def compare_payloads(our_records: dict[str, Json]) -> None:
    """Gives the same payloads to the package's deployed handler and to `plimsoll invoke`."""
    valve_view = dm.ViewId("plant", "Valve", "v1")
    valves = client.data_modeling.instances.list("node", sources=valve_view, limit=-1).dump()
    instances = {"items": {"n": valves}}
    view_fields = {name.replace("datamodel", "view"): value for name, value in MODEL.items()}
    instance_payload = {
        "validation_type": "instance",
        "shacl_rules": RULES.read_text(),
        "instances": instances,
    }
    edge_payload = {
        "validation_type": "edge_existence_event",
        "rule_id": "e",
        "instances": instances,
        "relation_property": "feeds",
        "edge_type": {"space": "plant", "externalId": "flowsTo"},
        "min_count": 1,
        **view_fields,
    }
    compare_responses(instance_payload)
    compare_responses(edge_payload)

    deployed = read_records(client, "deployed")
    invoked = read_records(client, "invoked")
    assert len(deployed) > 2 * len(valves)
    only_deployed = set(deployed) - set(invoked)
    only_invoked = set(invoked) - set(deployed)
    expect_equal("the ids of the payloads' records", only_deployed, only_invoked)
    compare_records(deployed, invoked)
    compare_records(deployed, our_records)
    print(f"{len(deployed)} records of its deployed handlers are compared")


def compare_responses(payload: Json) -> None:
    """Runs a payload on both sides, each with a separate stream, and compares the responses."""
    their_payload = {**payload, "records_config": {"stream_id": "deployed", **RULE_SET}}
    our_payload = {**MODEL, **payload, "records_config": {"stream_id": "invoked", **RULE_SET}}
    theirs = call_deployed_handler(client, their_payload)
    ours = run_plimsoll("invoke", "-", stdin=our_payload)

    if "violation_count" in theirs:
        failed: list[str] = []
        for record in read_records(client, "deployed").values():
            failed.extend(record.get("failedConstraints", []))
        explained[COUNTS_NEIGHBOURS] += theirs["violation_count"] - len(failed)
        theirs["violation_count"] = len(without_vendor(failed))

    our_shared_fields = {name: ours.get(name) for name in theirs}
    expect_equal(payload["validation_type"], theirs, our_shared_fields)


def compare_uniqueness(our_records: dict[str, Json]) -> None:
    """Compares the records about valves that share a tag."""
    payload = {
        "validation_type": "aggregate_uniqueness",
        "jobRunId": "j",
        "recordsConfig": {"streamId": "unique", "ruleSetId": "valves", "ruleSetVersion": "1.0"},
        "view": {"space": "plant", "externalId": "Valve", "version": "v1"},
        "property": "tag",
        "ruleId": "one-tag",
    }
    call_deployed_handler(client, payload)

    unique_stream = read_records(client, "unique")
    their_duplicates = [record for record in unique_stream.values() if "focusNode" in record]
    assert their_duplicates
    our_duplicates = {
        record["focusNode"]: record
        for record_id, record in our_records.items()
        if "_unique_" in record_id
    }
    for theirs in their_duplicates:
        ours = our_duplicates.pop(theirs["focusNode"], {})
        with_our_shape = {**theirs, "sourceShape": ours.get("sourceShape", [])}
        expect_equal(theirs["focusNode"], normalize(with_our_shape), normalize(ours))
    explained[TRUNCATED_UNIQUENESS] += len(our_duplicates)


def compare_records(their_records: dict[str, Json], our_records: dict[str, Json]) -> None:
    """Compares each of their records with ours of the same id."""
    for record_id, theirs in their_records.items():
        if record_id in our_records:
            compare_record(record_id, theirs, our_records[record_id])
        else:
            expect_equal(record_id, "a record", None)


def compare_record(record_id: str, theirs: Json, ours: Json) -> None:
    their_failures = theirs.get("failedConstraints", [])
    true_failures = without_vendor(their_failures)
    if true_failures != their_failures:
        explained[UNLOADED_NEIGHBOUR] += 1
        expect_equal(record_id, sorted(true_failures), sorted(ours["failedConstraints"]))
        return

    their_focus = theirs["focusNodeInstance"]
    our_focus = ours["focusNodeInstance"]
    encoded_id = quote(our_focus["externalId"], safe="")
    if their_focus != our_focus and their_focus["externalId"] == encoded_id:
        explained[ENCODED_FOCUS_NODE] += 1
        ours = {**ours, "focusNodeInstance": their_focus}
    elif "_edge_" in record_id:
        # Plimsoll's record of an edge rule also names the rule and its shape.
        additions = {name: ours[name] for name in ("ruleId", "sourceShape") if name in ours}
        theirs = {**theirs, **additions}
    expect_equal(record_id, normalize(theirs), normalize(ours))


def without_vendor(constraints: list[str]) -> list[str]:
    return [constraint for constraint in constraints if not constraint.endswith(VENDOR)]


def normalize(record: Json) -> Json:
    """Returns a record without its run, its time, its messages and the order of its lists."""
    normalized = {name: value for name, value in record.items() if name not in RUN_FIELDS}
    for name in UNORDERED_FIELDS:
        normalized[name] = sorted(normalized.get(name, []))

    report = normalized.pop("validationReport", {"violations": []})
    normalized["violations"] = sorted(
        [str(violation.get(name)) for name in VIOLATION_FIELDS]
        for violation in report["violations"]
    )
    normalized["counts"] = [report.get(name) for name in REPORT_FIELDS]
    return normalized


if __name__ == "__main__":
    main()
