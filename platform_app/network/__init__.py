"""Creates the platform's VPC, or looks up and checks an existing VPC."""

from platform_app.network.stack import NetworkStack

__all__ = ["NetworkStack"]
