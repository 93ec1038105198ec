"""Clients of the stand-in, which reach nothing else."""

import warnings
from typing import Any

from cognite.client import ClientConfig, CogniteClient, global_config
from cognite.client.credentials import OAuthClientCredentials, Token

Json = dict[str, Any]

global_config.disable_pypi_version_check = True
global_config.max_retries = 0
warnings.filterwarnings("ignore", ".* is in alpha")


def connect(url: str, oauth: bool = False) -> Any:
    origin, project = url.split("/api/v1/projects/")
    if not origin.startswith("http://127.0.0.1:"):
        raise SystemExit(f"{url} is not on loopback")
    credentials = Token("a-secret-token")
    if oauth:
        credentials = OAuthClientCredentials(f"{origin}/token", "plimsoll", "a secret&more", [f"{origin}/.default"])
    return CogniteClient(ClientConfig(client_name="peer", project=project, base_url=origin, credentials=credentials))


def records(client: Any, stream: str) -> dict[str, Json]:
    """The latest of each record, by id, with its properties flat."""
    found: dict[str, Json] = {}
    start = {"initializeCursor": "1d-ago"}
    while True:
        page = client.post(f"/api/v1/projects/test/streams/{stream}/records/sync", json={"limit": 1000, **start}).json()
        for item in page["items"]:
            ((container, properties),) = item["properties"]["dataQuality"].items()
            found[item["externalId"]] = {"space": item["space"], "container": container, **properties}
        if not page["hasNext"]:
            return found
        start = {"cursor": page["nextCursor"]}
