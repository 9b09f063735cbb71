"""Checks that the AWS account and this machine are ready for a deployment."""
