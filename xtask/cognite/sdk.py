"""Has Cognite's own SDK use the stand-in: `sdk.py URL VALVES`."""

import sys
from collections.abc import Callable

from cognite.client import data_modeling as dm
from cognite.client.data_classes.data_modeling import query
from cognite.client.exceptions import CogniteAPIError

from clients import connect

VALVE = dm.ViewId("plant", "Valve", "v1")


def refusal(request: Callable[[], object]) -> int:
    try:
        request()
    except CogniteAPIError as error:
        return int(error.code)
    return 200


def main(url: str, valves: int) -> None:
    client = connect(url, oauth=True)
    modeling, instances = client.data_modeling, client.data_modeling.instances
    (view,) = modeling.views.retrieve(VALVE)
    assert view.properties["line"].source.external_id == "Line"
    assert view.properties["tests"].through.property == "valve"
    assert len(modeling.data_models.retrieve(("plant", "Plant", "v1"), inline_views=True)[0].views) == 5
    assert len({node.external_id for node in instances.list("node", sources=VALVE, limit=-1)}) == valves
    assert instances.list("edge", sources=dm.ViewId("plant", "Flow", "v1"))[0].type.external_id == "flowsTo"

    feed = query.QuerySync(
        with_={"n": query.NodeResultSetExpressionSync(filter=dm.filters.HasData(views=[VALVE]), limit=valves + 1)},
        select={"n": query.SelectSync([query.SourceSelector(VALVE, ["*"])])},
    )
    first = instances.sync(feed)
    assert len(first["n"]) == valves
    node = dm.NodeApply("site", "new", sources=[dm.NodeOrEdgeData(VALVE, {"size": 5})], existing_version=0)
    assert instances.apply(node).nodes[0].was_modified
    assert refusal(lambda: instances.apply(node)) == 409
    assert instances.retrieve_nodes(("site", "new"), sources=VALVE).properties[VALVE] == {"size": 5}
    instances.delete(("site", "new"))
    feed.cursors = first.cursors
    assert [(own.external_id, own.deleted_time is not None) for own in instances.sync(feed)["n"]] == [("new", True)]
    groups = instances.aggregate(VALVE, dm.aggregations.Count("externalId"), group_by="open")
    assert sum(group.aggregates[0].value for group in groups) == valves

    def post(path: str, **body: object) -> int:
        return refusal(lambda: client.post(f"/api/v1/projects/test/{path}", json=body))

    assert post("streams", items=[{"externalId": "s", "settings": {"template": {"name": "BasicArchive"}}}]) == 200
    assert modeling.streams.retrieve("s").type == "Immutable"
    assert post("streams/s/records/upsert", items=[]) == 422
    assert post("streams/s/records/filter") == 400
    assert post("models/instances/list", limit=1001) == 400
    assert post("models/instances/sync", **{"with": {"n": {"limit": 2001, "nodes": {}}}}) == 400
    assert post("models/instances/sync", cursors={"n": "x"}, **{"with": {"n": {"nodes": {}}}}) == 400
    print("cognite-sdk accepts the stand-in")


main(sys.argv[1], int(sys.argv[2]))
