"""The agent's entry point, which builds the agent's parts and runs its loop."""

import ctypes
import functools
import gc
import math
import os
import signal
import sys

import boto3
from pydantic import ValidationError
from pydantic_settings import BaseSettings

from etcd_agent.runtime.attempts import GaveUp, attempt, eventually, every
from etcd_agent.runtime.config import AgentConfig
from etcd_agent.runtime.control import gateway_clients
from etcd_agent.runtime.control.actions import Actions
from etcd_agent.runtime.control.loop import Agent
from etcd_agent.runtime.duties.schedule import Duties
from etcd_agent.runtime.errors import details
from etcd_agent.runtime.log import log
from etcd_agent.runtime.log_sender import LogSender
from etcd_agent.runtime.member import dns
from etcd_agent.runtime.member.health import Health
from etcd_agent.runtime.member.health_port import serve_health
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.member.observer import Observer
from etcd_agent.runtime.names import PREFIX, variable
from etcd_agent.runtime.roster.ecs import EcsRoster
from etcd_agent.runtime.roster.kubernetes import KubernetesRoster
from etcd_agent.runtime.tls.authority import RENEW_AT_LIFE_LEFT, Authority, KmsKey
from etcd_agent.runtime.tls.certificates import TlsFiles
from etcd_agent.runtime.tls.client_secrets import ClientSecrets
from etcd_agent.runtime.vault.bucket import Vault

M_MMAP_THRESHOLD = -3  # This is the number of a `mallopt` parameter, from glibc's malloc.h.


class Environment(AgentConfig, BaseSettings, env_prefix=PREFIX):
    pass


def run(config: AgentConfig) -> int:
    session = boto3.Session()
    vault = Vault(session, config.bucket)
    roster = KubernetesRoster(config) if config.node_selector else EcsRoster(session)
    # An ECS task that cannot start gives up, so that its deployment rolls back. A pod keeps trying.
    limit = math.inf if roster.keeps_disk else config.start_seconds
    me = eventually("looking up this member's name and address", roster.me, limit)
    listing = dns.DnsListing(config, me.address)
    every(dns.CHECK_SECONDS, "asking DNS", listing.check)
    files = TlsFiles(config.conf_dir / "tls")
    local = LocalMember(config, me, files)
    log("started", name=me.name, address=me.address, zone=me.zone, version=local.version)

    key = KmsKey(session, config.ca_key)
    issuer = functools.cache(lambda: Authority.load(key, vault, config.cluster))

    def renew() -> None:
        # Call KMS before writing to the vault. If KMS fails in a first deployment, the bucket is then still
        # empty, and CloudFormation can roll back.
        authority = issuer()
        files.fetch_token_key(vault)
        files.renew(authority, me.address, config.dns_names, config.member_certificate_seconds)
        log("member certificate issued")

    # While AWS cannot be reached, a restarted pod uses the certificates on its disk.
    if not attempt("getting certificates", renew) and files.life_left() <= 0:
        eventually("getting certificates", renew, limit)
    every(1, "renewing certificates", lambda: renew() if files.life_left() <= RENEW_AT_LIFE_LEFT else None)

    observer, health = Observer(local, vault, roster, listing), Health(local)
    secrets = ClientSecrets(session, vault, config, issuer)
    refusal = functools.partial(gateway_clients.refusal, config, vault, secrets)
    if cause := eventually("checking the http clients", refusal, limit):
        raise GaveUp(cause)
    duties = Duties(local, vault, roster, observer, health, secrets)
    # Exempt boto3's large API models from garbage collection, which would scan them in every full pass.
    gc.freeze()
    serve_health(me.address, config.health_port)
    duties.start()
    return Agent(local, observer, Actions(local, vault, duties.backups, secrets), health, duties).run()


def main() -> int:
    # The agent is PID 1, which ignores signals that have no handler. Until the loop installs its own
    # handler, there is no etcd to stop, so the agent can simply exit.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    # With a constant mmap threshold, glibc gives large buffers back to the kernel when they are freed. With
    # the default threshold, which adapts, glibc would keep such buffers for each thread.
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 128 << 10)
    try:
        config = Environment()
    except ValidationError as error:
        log(
            "bad environment",
            problems={variable(str(problem["loc"][0])): problem["msg"] for problem in error.errors()},
        )
        return 2
    sender = LogSender(config.log_group, config.node_name) if config.log_group else None
    try:
        return run(config)
    except GaveUp as error:
        log("giving up", cause=str(error))
    except Exception as error:  # For example, the volume may not be writable.
        fields = details(error)
        log("giving up", cause=fields.pop("error"), **fields)
    finally:
        if sender:
            sender.close()
    return 1


if __name__ == "__main__":
    os._exit(main())  # Unlike `sys.exit`, this does not wait for other threads to finish their uploads.
