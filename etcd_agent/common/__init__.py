"""Helpers that all stacks share: keys, log groups, grants, roles, guards and the types of settings."""
