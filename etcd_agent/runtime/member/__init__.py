"""This member's disk, process and health, and what it observes of the others."""
