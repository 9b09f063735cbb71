"""An etcd client that writes a key every minute. Its argument is the folder with the sidecar's files."""

import asyncio
import socket
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

from etcd3aio import Etcd3Client


def connect(folder: Path) -> Etcd3Client:
    """Returns a new client. Every call reads the files again, so that it uses the latest certificate."""
    # The files are symbolic links into a folder that the sidecar swaps at each renewal. Resolve the link once
    # and read every file from that folder, so that the certificate and the key always match.
    files = (folder / "client.pem").resolve().parent
    endpoint = urlsplit((files / "endpoint").read_text())
    # etcd3aio takes IP addresses, not DNS names, and spreads its calls over the addresses.
    _, _, addresses = socket.gethostbyname_ex(str(endpoint.hostname))
    return Etcd3Client(
        [f"{address}:{endpoint.port}" for address in addresses],
        tls_server_name=endpoint.hostname,
        ca_cert=(files / "ca.pem").read_bytes(),
        cert_chain=(files / "client.pem").read_bytes(),
        cert_key=(files / "client-key.pem").read_bytes(),
    )


async def main() -> None:
    while True:
        async with connect(Path(sys.argv[1])) as etcd:
            assert etcd.kv
            reply = await etcd.kv.put("/example/heartbeat", time.ctime())
            print(f"wrote revision {reply.header.revision}", flush=True)
        await asyncio.sleep(60)


asyncio.run(main())
