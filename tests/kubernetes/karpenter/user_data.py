"""Reads the kubelet's settings from an instance's user data, for Amazon Linux 2023 or Bottlerocket."""

import email
import tomllib
from dataclasses import dataclass

import yaml


@dataclass(frozen=True)
class Boot:
    """The settings with which a node joins the cluster."""

    cluster: str
    endpoint: str
    ca: str
    """The cluster's CA certificate, in base64."""
    dns: str
    max_pods: int
    labels: dict
    taints: list


def boot_settings(instance):
    return (_bottlerocket if "bottlerocket" in instance.image["Name"] else _nodeadm)(instance.user_data)


def node_config(user_data):
    """Returns the `spec` of Karpenter's NodeConfig, which is the last part of the MIME user data."""
    part = email.message_from_string(user_data).get_payload()[-1]
    assert part.get_content_type() == "application/node.eks.aws"
    return yaml.safe_load(part.get_payload())["spec"]


def _nodeadm(user_data):
    spec = node_config(user_data)
    cluster, config = spec["cluster"], spec["kubelet"]["config"]
    (flag,) = spec["kubelet"]["flags"]
    return Boot(
        cluster=cluster["name"],
        endpoint=cluster["apiServerEndpoint"],
        ca=cluster["certificateAuthority"],
        dns=config["clusterDNS"][0],
        max_pods=config["maxPods"],
        labels=dict(label.split("=") for label in flag.removeprefix("--node-labels=").strip('"').split(",")),
        taints=config["registerWithTaints"],
    )


def _bottlerocket(user_data):
    settings = tomllib.loads(user_data)["settings"]["kubernetes"]
    return Boot(
        cluster=settings["cluster-name"],
        endpoint=settings["api-server"],
        ca=settings["cluster-certificate"],
        dns=settings["cluster-dns-ip"],
        max_pods=settings["max-pods"],
        labels=settings["node-labels"],
        taints=[
            {"key": key, "value": taint.partition(":")[0], "effect": taint.partition(":")[2]}
            for key, taints in settings["node-taints"].items()
            for taint in taints
        ],
    )
