"""Checks the availability zones, and the existing VPC that `network.vpc_id` names."""
