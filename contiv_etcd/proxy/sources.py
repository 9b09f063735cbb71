"""The sources of the proxy's credentials and of the members' addresses.

Each source is an endless generator of the current value, and raises an exception if it cannot read the value.
"""

import json
import os
import ssl
import time
from collections.abc import Iterator
from http.client import HTTPResponse, HTTPSConnection
from pathlib import Path
from urllib.parse import urlencode

import boto3

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
WATCH_SECONDS = 30


def credentials(secret: str, seconds: int) -> Iterator[dict[str, str]]:
    client = boto3.client("secretsmanager")
    while True:
        # This call raises until the members have formed a cluster, because the secret is empty until then.
        yield json.loads(client.get_secret_value(SecretId=secret)["SecretString"])
        time.sleep(seconds)


def members(selector: str) -> Iterator[list[str]]:
    """Yields the member nodes' IPv4 addresses, and again after each change or watch timeout.

    The list includes unhealthy nodes, because HAProxy's health checks decide which members get traffic.
    """
    while True:
        with _nodes(labelSelector=selector) as response:
            nodes = json.load(response)
        yield sorted(
            address["address"]
            for node in nodes["items"]
            for address in node["status"].get("addresses", [])
            if address["type"] == "InternalIP" and "." in address["address"]
        )
        version = nodes["metadata"]["resourceVersion"]
        with _nodes(
            labelSelector=selector, resourceVersion=version, watch=1, timeoutSeconds=WATCH_SECONDS
        ) as watch:
            watch.readline()  # Block until a node changes or the watch times out.


def _nodes(**query: object) -> HTTPResponse:
    connection = HTTPSConnection(
        os.environ["KUBERNETES_SERVICE_HOST"],
        int(os.environ["KUBERNETES_SERVICE_PORT"]),
        timeout=WATCH_SECONDS + 5,
        context=ssl.create_default_context(cafile=ACCOUNT / "ca.crt"),
    )
    # Read the token for every request, because the kubelet rotates it.
    headers = {"Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}", "Connection": "close"}
    connection.request("GET", f"/api/v1/nodes?{urlencode(query)}", headers=headers)
    response = connection.getresponse()
    if response.status != 200:
        raise ConnectionError(f"the Kubernetes API answered {response.status} {response.reason}")
    return response
