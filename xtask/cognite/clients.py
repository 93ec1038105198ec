"""Connects Cognite's SDK to the stand-in, the local server that imitates Cognite Data Fusion."""

import warnings
from typing import Any

from cognite.client import ClientConfig, CogniteClient, global_config
from cognite.client.credentials import OAuthClientCredentials, Token

Json = dict[str, Any]

PROJECT_PATH = "/api/v1/projects/test"

# The SDK must contact nothing but the stand-in, and a retry would hide a failure.
global_config.disable_pypi_version_check = True
global_config.max_retries = 0
warnings.filterwarnings("ignore", ".* is in alpha")


def connect(url: str, *, oauth: bool = False) -> Any:
    """Returns a client for the project at `url`, which must be on the loopback address."""
    origin, project = url.split("/api/v1/projects/")
    if not origin.startswith("http://127.0.0.1:"):
        raise SystemExit(f"{url} is not on loopback")

    if oauth:
        scopes = [f"{origin}/.default"]
        credentials = OAuthClientCredentials(f"{origin}/token", "plimsoll", "a secret&more", scopes)
    else:
        credentials = Token("a-secret-token")
    config = ClientConfig(
        client_name="peer", project=project, base_url=origin, credentials=credentials
    )
    return CogniteClient(config)


def read_records(client: Any, stream: str) -> dict[str, Json]:
    """Returns the latest version of each record in a stream, by id, with flattened properties."""
    path = f"{PROJECT_PATH}/streams/{stream}/records/sync"
    records: dict[str, Json] = {}
    position = {"initializeCursor": "1d-ago"}
    while True:
        page = client.post(path, json={"limit": 1000, **position}).json()
        for item in page["items"]:
            records[item["externalId"]] = flatten_record(item)
        if not page["hasNext"]:
            return records
        position = {"cursor": page["nextCursor"]}


def flatten_record(item: Json) -> Json:
    """Lifts the properties out of a record, which must have exactly one container."""
    [(container, properties)] = item["properties"]["dataQuality"].items()
    return {"space": item["space"], "container": container, **properties}
