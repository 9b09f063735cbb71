"""Keeps a client's files up to date with its secret. After any failure, the existing files stay in place."""

import signal
import sys
import time
from collections.abc import Iterator

import boto3

from etcd_agent.credentials.folder import Folder
from etcd_agent.credentials.secret import fetch_secret

POLL_SECONDS = 30
# A failure is retried sooner than the next poll, because a container may be waiting for its first files.
RETRY_SECONDS = 5


def watch(session: boto3.Session, arn: str, folder: Folder) -> Iterator[dict[str, str]]:
    """Polls the secret for ever, and yields it after each poll that leaves the files up to date.

    Also installs a handler that ends the process on SIGTERM.
    """
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    while True:
        try:
            secret = fetch_secret(session, arn)
            if folder.write(secret):
                print(f"wrote the files in {folder.path}", file=sys.stderr)
        except Exception as error:
            print(f"cannot update the files, and will try again: {error}", file=sys.stderr)
            time.sleep(RETRY_SECONDS)
        else:
            yield secret
            time.sleep(POLL_SECONDS)
