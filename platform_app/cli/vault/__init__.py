"""How the commands find a cluster's vault and read it."""
