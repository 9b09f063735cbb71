"""The `doctor` command: finds what would make a deployment fail, and changes nothing."""
