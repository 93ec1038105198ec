"""Checks that Cognite's SDK works against the stand-in, as it does against the real service.

Usage: sdk.py URL VALVE_COUNT
"""

import sys
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from cognite.client import data_modeling as dm
from cognite.client.data_classes.data_modeling import query
from cognite.client.exceptions import CogniteAPIError

from clients import PROJECT_PATH, Json, connect

VALVE = dm.ViewId("plant", "Valve", "v1")


def main(url: str, valve_count: int) -> None:
    client = connect(url, oauth=True)
    instances = client.data_modeling.instances
    check_schema(client.data_modeling)
    check_listing(instances, valve_count)
    check_writes_and_sync(instances, valve_count)
    check_aggregation(instances, valve_count)
    check_streams(client)
    check_invalid_requests(client)
    print("cognite-sdk accepts the stand-in")


def check_schema(modeling: Any) -> None:
    [view] = modeling.views.retrieve(VALVE)
    assert view.properties["line"].source.external_id == "Line"
    assert view.properties["tests"].through.property == "valve"

    models = modeling.data_models.retrieve(("plant", "Plant", "v1"), inline_views=True)
    assert len(models[0].views) == 5


def check_listing(instances: Any, valve_count: int) -> None:
    valves = instances.list("node", sources=VALVE, limit=-1)
    assert len({valve.external_id for valve in valves}) == valve_count

    edges = instances.list("edge", sources=dm.ViewId("plant", "Flow", "v1"))
    assert edges[0].type.external_id == "flowsTo"


def check_writes_and_sync(instances: Any, valve_count: int) -> None:
    """Creates and deletes a node, which the change feed must then report once, as deleted."""
    all_valves = query.NodeResultSetExpressionSync(
        filter=dm.filters.HasData(views=[VALVE]), limit=valve_count + 1
    )
    all_properties = query.SelectSync([query.SourceSelector(VALVE, ["*"])])
    feed = query.QuerySync(with_={"n": all_valves}, select={"n": all_properties})
    first_page = instances.sync(feed)
    assert len(first_page["n"]) == valve_count

    data = dm.NodeOrEdgeData(VALVE, {"size": 5})
    new_node = dm.NodeApply("site", "new", sources=[data], existing_version=0)
    assert instances.apply(new_node).nodes[0].was_modified
    assert status_of(lambda: instances.apply(new_node)) == HTTPStatus.CONFLICT
    stored = instances.retrieve_nodes(("site", "new"), sources=VALVE)
    assert stored.properties[VALVE] == {"size": 5}
    instances.delete(("site", "new"))

    feed.cursors = first_page.cursors
    [change] = instances.sync(feed)["n"]
    assert change.external_id == "new"
    assert change.deleted_time is not None


def check_aggregation(instances: Any, valve_count: int) -> None:
    groups = instances.aggregate(VALVE, dm.aggregations.Count("externalId"), group_by="open")
    assert sum(group.aggregates[0].value for group in groups) == valve_count


def check_streams(client: Any) -> None:
    stream = {"externalId": "s", "settings": {"template": {"name": "BasicArchive"}}}
    assert post(client, "streams", {"items": [stream]}) == HTTPStatus.OK
    assert client.data_modeling.streams.retrieve("s").type == "Immutable"

    upsert_status = post(client, "streams/s/records/upsert", {"items": []})
    assert upsert_status == HTTPStatus.UNPROCESSABLE_ENTITY
    assert post(client, "streams/s/records/filter", {}) == HTTPStatus.BAD_REQUEST


def check_invalid_requests(client: Any) -> None:
    assert post(client, "models/instances/list", {"limit": 1001}) == HTTPStatus.BAD_REQUEST

    over_limit = {"with": {"n": {"limit": 2001, "nodes": {}}}}
    assert post(client, "models/instances/sync", over_limit) == HTTPStatus.BAD_REQUEST

    bad_cursor = {"cursors": {"n": "x"}, "with": {"n": {"nodes": {}}}}
    assert post(client, "models/instances/sync", bad_cursor) == HTTPStatus.BAD_REQUEST


def post(client: Any, path: str, body: Json) -> int:
    """Posts to a path within the project, and returns the status as `status_of` does."""
    return status_of(lambda: client.post(f"{PROJECT_PATH}/{path}", json=body))


def status_of(request: Callable[[], object]) -> int:
    """Makes a request, and returns the HTTP status of its error, or 200 if it succeeds."""
    try:
        request()
    except CogniteAPIError as error:
        return int(error.code)
    return HTTPStatus.OK


if __name__ == "__main__":
    main(url=sys.argv[1], valve_count=int(sys.argv[2]))
