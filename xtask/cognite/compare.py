"""Compares Plimsoll with cognite-data-quality, once both can reach the stand-in: `compare.py URL PLIMSOLL PROJECT`.

It fails on any difference that it cannot put down to a known weakness of that package.
"""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import quote

from cognite.client import data_modeling as dm

from clients import Json, connect, records
from package import MODEL, handle, run_validation

URL, PLIMSOLL, PROJECT = sys.argv[1:]
RULES = Path(PROJECT, "shacl_rules/valves.ttl")
VENDOR = "http://purl.org/cognite/plant/Valve/vendor"
UNLOADED = "sh:class loads no neighbour, and so fails a sound reference"

client = connect(URL)
explained: Counter[str] = Counter()
unexplained: list[str] = []


def plimsoll(*args: str, given: Json | None = None) -> Json:
    command = [PLIMSOLL, *args, "--format=json", "--project", PROJECT]
    ran = subprocess.run(command, input=json.dumps(given), capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return json.loads(ran.stdout)


def expect(what: str, theirs: object, ours: object) -> None:
    if theirs != ours:
        unexplained.append(f"{what}\n  theirs: {theirs}\n  ours:   {ours}")


def essence(record: Json) -> Json:
    """Without its run, its time, its prose and the order of its lists."""
    kept = {name: value for name, value in record.items() if name not in ("jobRunId", "runId", "producedAt")}
    for name in ("resultSeverity", "failedConstraints", "failedConstraintNames", "sourceShape", "dimensions"):
        kept[name] = sorted(kept.get(name, []))
    report = kept.pop("validationReport", {"violations": []})
    fields = ("sourceConstraintComponent", "resultSeverity", "resultPath", "dimension", "shaclName")
    kept["violations"] = sorted([str(own.get(name)) for name in fields] for own in report["violations"])
    kept["counts"] = [report.get(name) for name in ("violationCount", "duplicateCount", "duplicateValue")]
    return kept


def compare_records(theirs: dict[str, Json], ours: dict[str, Json]) -> None:
    for name, record in theirs.items():
        mine = ours.get(name)
        if mine is None:
            expect(name, "a record", None)
        elif any(own.endswith(VENDOR) for own in record.get("failedConstraints", [])):
            explained[UNLOADED] += 1
            rest = [own for own in record["failedConstraints"] if not own.endswith(VENDOR)]
            expect(name, sorted(rest), sorted(mine["failedConstraints"]))
        elif record["focusNodeInstance"]["externalId"] == quote(mine["focusNodeInstance"]["externalId"], safe="") and (
            record["focusNodeInstance"] != mine["focusNodeInstance"]
        ):
            explained["a rule result's focusNodeInstance stays percent-encoded"] += 1
            expect(name, essence(record), essence({**mine, "focusNodeInstance": record["focusNodeInstance"]}))
        else:
            # Ours also names an edge's rule and shape.
            extra = {own: mine[own] for own in ("ruleId", "sourceShape") if "_edge_" in name and own in mine}
            expect(name, essence({**record, **extra}), essence(mine))


def compare_violations(ours: dict[str, Json]) -> None:
    def ntriples(text: str | None) -> str | None:
        return text and (text[1:-1] if text.startswith("<") else json.loads(text[: text.rindex('"') + 1]))

    result = run_validation(client, RULES, "local")
    theirs = Counter(
        (own.focusNode, own.sourceConstraintComponent.split("#")[1], own.resultPath, own.value)
        for own in result.violations
        if "/valve" in own.focusNode
    )
    found = Counter(
        (ntriples(own["focus_node"]), own["component"], ntriples(own["path"]), ntriples(own["value"]))
        for own in plimsoll("violations", "Valve_quality")["results"]
        if own["component"].endswith("Component")
    )
    assert len(found) > 100
    explained[UNLOADED] += sum(own[2] == VENDOR for own in theirs - found)
    expect("violations", [own for own in theirs - found if own[2] != VENDOR], [])
    expect("violations", [], list(found - theirs))
    print(f"{(found & theirs).total()} violations are the same")
    local = {name: own for name, own in records(client, "local").items() if name.startswith("dq_valves_site_valve")}
    for name in [name for name in local if name != quote(name) and ours[name]["failedConstraints"]]:
        explained["run_validation's record passes a failing instance whose id needs percent-encoding"] += 1
        expect(name, local.pop(name)["failedConstraints"], [])
    compare_records(local, ours)


def compare_payloads(ours: dict[str, Json]) -> None:
    valves = client.data_modeling.instances.list("node", sources=dm.ViewId("plant", "Valve", "v1"), limit=-1).dump()
    edge_rule = {"relation_property": "feeds", "edge_type": {"space": "plant", "externalId": "flowsTo"}, "min_count": 1}
    view = {name.replace("datamodel", "view"): value for name, value in MODEL.items()}
    payloads: list[dict[str, Any]] = [
        {"validation_type": "instance", "shacl_rules": RULES.read_text(), "instances": {"items": {"n": valves}}},
        {
            "validation_type": "edge_existence_event",
            "rule_id": "e",
            "instances": {"items": {"n": valves}},
            **edge_rule,
            **view,
        },
    ]
    out = {"rule_set_id": "valves", "rule_set_version": "1.0"}
    for payload in payloads:
        theirs = handle(client, {**payload, "records_config": {"stream_id": "deployed", **out}})
        mine = plimsoll("invoke", "-", given={**MODEL, **payload, "records_config": {"stream_id": "invoked", **out}})
        if "violation_count" in theirs:
            failed = [name for own in records(client, "deployed").values() for name in own.get("failedConstraints", [])]
            explained["a response also counts the results on neighbours"] += theirs["violation_count"] - len(failed)
            theirs["violation_count"] = sum(not name.endswith(VENDOR) for name in failed)
        expect(payload["validation_type"], theirs, {name: mine.get(name) for name in theirs})
    deployed, invoked = records(client, "deployed"), records(client, "invoked")
    assert len(deployed) > 2 * len(valves)
    expect("the ids of the payloads' records", set(deployed) - set(invoked), set(invoked) - set(deployed))
    compare_records(deployed, invoked)
    compare_records(deployed, ours)
    print(f"{len(deployed)} records of its deployed handlers are compared")

    unique = {
        "view": {"space": "plant", "externalId": "Valve", "version": "v1"},
        "property": "tag",
        "ruleId": "one-tag",
    }
    config = {"streamId": "unique", "ruleSetId": "valves", "ruleSetVersion": "1.0"}
    handle(client, {"validation_type": "aggregate_uniqueness", "jobRunId": "j", "recordsConfig": config, **unique})
    twins = {own["focusNode"]: own for name, own in ours.items() if "_unique_" in name}
    reported = [own for own in records(client, "unique").values() if "focusNode" in own]
    assert reported
    for record in reported:
        mine = twins.pop(record["focusNode"], {})
        expect(record["focusNode"], essence({**record, "sourceShape": mine.get("sourceShape", [])}), essence(mine))
    explained["uniqueness sees only the first 101 values"] += len(twins)


plimsoll("run")
for stream in ("deployed", "unique"):
    template = {"template": {"name": "BasicArchive"}}
    client.post("/api/v1/projects/test/streams", json={"items": [{"externalId": stream, "settings": template}]})
written = records(client, "quality")
compare_violations(written)
compare_payloads(written)
for weakness, count in explained.items():
    print(f"{count} differences: {weakness}")
if unexplained:
    raise SystemExit("\n".join([*unexplained[:12], f"{len(unexplained)} differences are not explained"]))
