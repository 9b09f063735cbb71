"""Runs ministack, the AWS emulator, on loopback. It stands in for S3, KMS, Secrets Manager and IAM."""

import contextlib
import functools
import os
import subprocess
import sys

import boto3

from tests.support.intrinsics import REGION
from tests.support.waiting import free_port, listening, until


class Emulator:
    def __init__(self, url):
        self.url = url
        self.client = functools.cache(self._client)

    def environment(self):
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def _client(self, service):
        return boto3.Session("test", "test", region_name=REGION).client(service, endpoint_url=self.url)


@contextlib.contextmanager
def emulator(folder, **environment):
    port = free_port()
    # Without these variables, ministack would listen on every address of the machine.
    loopback = {"BIND_HOST": "127.0.0.1", "SFTP_ENABLED": "0", "IOT_MTLS_ENABLED": "0"}
    settings = {"GATEWAY_PORT": str(port), "AWS_EC2_METADATA_DISABLED": "true", "TMPDIR": str(folder)}
    with (
        (folder / "ministack.log").open("w") as log,
        subprocess.Popen(
            [sys.executable, "-m", "ministack"],
            env=os.environ | loopback | settings | environment,
            cwd=folder,
            stdout=log,
            stderr=log,
        ) as process,
    ):
        try:
            until(lambda: listening("127.0.0.1", port), "ministack")
            yield Emulator(f"http://127.0.0.1:{port}")
        finally:
            process.kill()
