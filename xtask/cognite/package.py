"""Runs cognite-data-quality on the stand-in. `package.py URL RULES STREAM` times it, and prints what it found."""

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


def run_validation(client: Any, rules: Path, stream: str) -> Any:
    with contextlib.redirect_stdout(io.StringIO()):
        return dq.run_validation(
            client=client,
            rules_path=rules,
            datamodel=dq.DataModelConfig(space="plant", external_id="Plant", version="v1"),
            instance_space="site",
            verbose=False,
            print_output=False,
            records_config=dq.RecordsConfig(stream_id=stream, rule_set_id="valves", rule_set_version="1.0"),
            post_to_records=True,
        )


def handle(client: Any, payload: Json) -> Json:
    """Runs the function that it deploys."""
    sys.path.insert(0, str(Path(dq.__file__).with_name("_function_code")))
    import handler

    with contextlib.redirect_stdout(io.StringIO()):
        return handler.handle({**MODEL, "verbose": False, **payload}, client)


if __name__ == "__main__":
    start = time.perf_counter()
    result = run_validation(connect(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
    about_valves = {
        (own.focusNode, own.sourceConstraintComponent, own.resultPath, own.value)
        for own in result.violations
        if "/valve" in own.focusNode
    }
    print(json.dumps({"seconds": time.perf_counter() - start, "violations": len(about_valves)}))
