"""Runs Patroni and PostgreSQL on the bed's etcd, with Patroni's failsafe mode on."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

import urllib3

from tests.etcd.clients.secret import write_files
from tests.support.tools import tool
from tests.support.waiting import free_port, until

# This prefix runs a command as an ordinary user, because PostgreSQL refuses to run as root.
UNPRIVILEGED = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]


class Node(contextlib.ExitStack):
    def __init__(self, bed, name, files=None):
        """Starts Patroni. If `files` names a folder that a sidecar fills, Patroni uses those credentials."""
        super().__init__()
        self._name, self._files, self._secret = name, files, bed.secret()
        self._folder, self._port, self._api = bed.folder / name, free_port(), f"127.0.0.1:{free_port()}"
        self._programs = Path(tool("postgres")).resolve().parent
        self.log, self._config = self._folder / "patroni.log", self._folder / "patroni.yaml"
        self._folder.mkdir()
        self._config.write_text(json.dumps(self._settings()))
        command = bed.network.command([*UNPRIVILEGED, tool("patroni"), str(self._config)])
        with self.log.open("w") as log:
            self.process = self.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
        self.callback(self._kill)

    def answers(self, path):
        """Returns whether Patroni's REST API answers 200 on this path, such as /primary."""
        assert self.process.poll() is None, self.log.read_text()[-2000:]
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            return (
                urllib3.request("GET", f"http://{self._api}{path}", retries=False, timeout=10).status == 200
            )
        return False

    def reload(self):
        self._config.write_text(json.dumps(self._settings()))
        self.process.send_signal(signal.SIGHUP)

    def switch_over(self, candidate):
        body = {"leader": self._name, "candidate": candidate}
        reply = urllib3.request("POST", f"http://{self._api}/switchover", json=body, timeout=120)
        assert reply.status == 200, reply.data

    def count(self, words):
        return self.log.read_text().count(words)

    def says_again(self, words):
        before = self.count(words)
        until(lambda: self.count(words) > before, f"{words!r} in {self.log}")

    def query(self, sql):
        return subprocess.check_output([*self._psql(), f"--command={sql}"], text=True, timeout=60)

    def keep_running(self, sql):
        """Starts and returns a psql process that repeats the SQL in one session, until the first error."""
        script = self._folder / "repeat.sql"
        script.write_text(rf"{sql} \watch 0.1")
        command = [*self._psql(), f"--file={script}"]
        session = self.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        self.callback(session.kill)
        return session

    def _psql(self):
        return [self._programs / "psql", "-XAt", f"postgresql://postgres@127.0.0.1:{self._port}"]

    def _etcd(self):
        if self._files:
            paths = [self._files / name for name in ("ca.pem", "client.pem", "client-key.pem")]
            login = {
                each.name: each.read_text()
                for each in (self._files / "username", self._files / "password")
                if each.exists()
            }
        else:
            paths, login = write_files(self._secret, self._folder / "tls"), {}
        files = dict(zip(("cacert", "cert", "key"), map(str, paths), strict=True))
        return {"url": self._secret["endpoint"]} | files | login

    def _settings(self):
        address = f"127.0.0.1:{self._port}"
        return {
            "scope": "drill",
            "name": self._name,
            "etcd3": self._etcd(),
            "bootstrap": {"dcs": {"failsafe_mode": True, "ttl": 30, "loop_wait": 2, "retry_timeout": 10}},
            "restapi": {"listen": self._api, "connect_address": self._api},
            "watchdog": {"mode": "off"},
            "postgresql": {
                "listen": address,
                "connect_address": address,
                "bin_dir": str(self._programs),
                "data_dir": str(self._folder / "data"),
                "pgpass": str(self._folder / "pgpass"),
                "authentication": {
                    "superuser": {"username": "postgres"},
                    "replication": {"username": "copier"},
                },
                "pg_hba": ["host all all 127.0.0.1/32 trust", "host replication all 127.0.0.1/32 trust"],
                "parameters": {"unix_socket_directories": "", "fsync": "off"},
            },
        }

    def _kill(self):
        """Kills Patroni, and then PostgreSQL, which runs detached. SIGQUIT makes it end its children too."""
        self.process.kill()
        self.process.wait()
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            os.kill(int((self._folder / "data/postmaster.pid").read_text().split()[0]), signal.SIGQUIT)
