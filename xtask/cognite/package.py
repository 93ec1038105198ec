"""Runs Cognite's package cognite-data-quality against the stand-in.

Usage: package.py URL RULES STREAM

As a script, it times one validation, and prints the seconds and the number of violations as JSON.
"""

import contextlib
import io
import json
import sys
import time
from pathlib import Path
from typing import Any

import cognite_data_quality as dq

from clients import Json, connect

MODEL = {"datamodel_space": "plant", "datamodel_external_id": "Valve", "datamodel_version": "v1"}
RULE_SET = {"rule_set_id": "valves", "rule_set_version": "1.0"}


def main(url: str, rules: Path, stream: str) -> None:
    start = time.perf_counter()
    result = run_validation(connect(url), rules, stream)
    distinct_violations = {
        (
            violation.focusNode,
            violation.sourceConstraintComponent,
            violation.resultPath,
            violation.value,
        )
        for violation in valve_violations(result)
    }
    seconds = time.perf_counter() - start
    print(json.dumps({"seconds": seconds, "violations": len(distinct_violations)}))


def run_validation(client: Any, rules: Path, stream: str) -> Any:
    """Validates the plant's instances in this process, and writes the records to `stream`."""
    with contextlib.redirect_stdout(io.StringIO()):
        return dq.run_validation(
            client=client,
            rules_path=rules,
            datamodel=dq.DataModelConfig(space="plant", external_id="Plant", version="v1"),
            instance_space="site",
            verbose=False,
            print_output=False,
            records_config=dq.RecordsConfig(stream_id=stream, **RULE_SET),
            post_to_records=True,
        )


def valve_violations(result: Any) -> list[Any]:
    """Returns the violations of a validation that are about valves."""
    return [violation for violation in result.violations if "/valve" in violation.focusNode]


def call_deployed_handler(client: Any, payload: Json) -> Json:
    """Runs the function that the package deploys to Cognite Data Fusion, in this process."""
    # The function's code ships inside the package as a folder of top-level modules.
    sys.path.insert(0, str(Path(dq.__file__).with_name("_function_code")))
    import handler

    with contextlib.redirect_stdout(io.StringIO()):
        return handler.handle({**MODEL, "verbose": False, **payload}, client)


if __name__ == "__main__":
    main(url=sys.argv[1], rules=Path(sys.argv[2]), stream=sys.argv[3])
