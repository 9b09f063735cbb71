"""How the commands print, ask and read times."""
