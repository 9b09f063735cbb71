"""Downloads thousands of small objects in parallel, signing each request itself.

boto3 spends so much CPU on each call that a recovery would fetch its change log at less than half this speed,
and miss the `fetch_ratio` target in docs/benchmarks.md.
"""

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
    """Downloads each key to its path, and returns the keys that failed.

    Nothing is retried and no error is examined, so the caller must fetch the failed keys another way.
    """
    base = urlsplit(base_url)
    keys = list(paths)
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
                request = AWSRequest("GET", base_url + key)
                signer.add_auth(request)
                connection.request("GET", base.path + key, headers=dict(request.headers.items()))
                with connection.getresponse() as reply, paths[key].open("wb") as file:
                    shutil.copyfileobj(reply, file)
                # `length` counts the bytes that the server announced but did not send.
                if reply.status == 200 and reply.length == 0:
                    got.add(key)
                    advance(1)
        return [key for key in share if key not in got]

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        shares = (keys[first::CONNECTIONS] for first in range(min(CONNECTIONS, len(keys))))
        return [key for missed in pool.map(work, shares) for key in missed]
