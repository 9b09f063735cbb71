"""Makes an S3 client retry a 404 for an object that a listing shows to exist.

For 15 minutes after a bucket's versioning is turned on, S3 may answer 404 for an object that exists. The
check is a botocore retry handler, so that a large transfer repeats only the part that got the 404.
"""

from collections.abc import Callable, Mapping
from typing import Any

from botocore.client import BaseClient

from etcd_agent.runtime.errors import AgentError

# The reply to a HEAD request has no body, so botocore uses the HTTP status as the error code.
NOT_FOUND = ("NoSuchKey", "404")
NEED_AN_OBJECT = ("GetObject", "HeadObject", "CopyObject", "UploadPartCopy", "PutObjectTagging")
ATTEMPTS = 12
PAUSE_SECONDS = 0.02


def retry_false_404s(client: BaseClient, is_listed: Callable[[str, str | None], bool]) -> None:
    """Registers the retry handler on the client.

    `is_listed(key, version_id)` must return whether a listing shows the object. A `version_id` of None means
    the current version.
    """

    def note_object(params: Mapping[str, Any], context: dict[str, Any], **_: object) -> None:
        needed = params.get("CopySource", params)
        context["needed_object"] = needed["Key"], needed.get("VersionId")

    def pause(response: Any, request_dict: Mapping[str, Any], attempts: int, **_: object) -> float | None:
        """Returns the seconds until the next attempt, or None to leave the reply as it is."""
        if response is None or response[1].get("Error", {}).get("Code") not in NOT_FOUND:
            return None
        key, version_id = request_dict["context"]["needed_object"]
        if not is_listed(key, version_id):
            return None
        if attempts >= ATTEMPTS:
            raise AgentError(f"S3 lists {key} but does not serve it yet: try again in a few minutes")
        return PAUSE_SECONDS * attempts

    for operation in NEED_AN_OBJECT:
        client.meta.events.register(f"provide-client-params.s3.{operation}", note_object)
        # botocore's type stubs do not know that this event's handlers return a value.
        client.meta.events.register(f"needs-retry.s3.{operation}", pause)  # type: ignore[arg-type]
