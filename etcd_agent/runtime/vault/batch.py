"""Downloads thousands of small objects at once. A call through boto3 takes four times the CPU."""

import contextlib
import http.client
import shutil
import ssl
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest

CONNECTIONS = 32
TIMEOUT_SECONDS = 5


def download(
    base_url: str, signer: S3SigV4Auth, paths: Mapping[str, Path], advance: Callable[[int], None]
) -> list[str]:
    """Returns the keys that it did not get, for whatever reason: it neither retries nor reads errors."""
    base, keys = urlsplit(base_url), list(paths)
    tls = ssl.create_default_context() if base.scheme == "https" else None

    def work(share: Sequence[str]) -> list[str]:
        connection = (
            http.client.HTTPSConnection(base.netloc, timeout=TIMEOUT_SECONDS, context=tls)
            if tls
            else http.client.HTTPConnection(base.netloc, timeout=TIMEOUT_SECONDS)
        )
        got = set()
        with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
            for key in share:
                signer.add_auth(request := AWSRequest("GET", base_url + key))
                connection.request("GET", base.path + key, headers=dict(request.headers.items()))
                with connection.getresponse() as reply, paths[key].open("wb") as file:
                    shutil.copyfileobj(reply, file)
                if reply.status == 200 and reply.length == 0:
                    got.add(key)
                    advance(1)
        return [key for key in share if key not in got]

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        shares = (keys[first::CONNECTIONS] for first in range(min(CONNECTIONS, len(keys))))
        return [key for missed in pool.map(work, shares) for key in missed]
