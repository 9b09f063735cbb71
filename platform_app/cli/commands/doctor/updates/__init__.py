"""Checks for anything that would block an update of stacks that are already deployed."""
