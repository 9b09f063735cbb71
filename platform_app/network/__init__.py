"""The VPC: one of our own, or an existing one."""

from platform_app.network.stack import NetworkStack

__all__ = ["NetworkStack"]
