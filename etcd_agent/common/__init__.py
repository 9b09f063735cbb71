"""Helpers that all stacks share: keys, log groups, grants, roles and kinds of setting."""
