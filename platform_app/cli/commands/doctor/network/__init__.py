"""The zones, and an existing VPC."""
