"""A fake `docker` program that contacts no Docker engine."""


def docker(folder, *, engine="linux/amd64", emulates=None):
    """Writes the fake program into `folder`, and returns its path.

    `engine` is the engine's platform, or None if the engine is not running. `emulates` is the list of
    platforms that buildx prints, or None if buildx is not installed.
    """
    down = "echo 'Cannot connect to the Docker daemon. Is the docker daemon running?' >&2; exit 1"
    inspected = f"printf 'Name:   default\\nStatus:    running\\nPlatforms:        {emulates}\\n'"
    unknown = "echo 'docker: unknown command: docker buildx' >&2; exit 1"
    path = folder / "docker"
    path.write_text(f"""#!/bin/sh
case "$*" in
  info) {"echo Server:" if engine else down} ;;
  "version --format "*) echo {engine} ;;
  "buildx inspect") {inspected if emulates else unknown} ;;
  *) exit 125 ;;
esac
""")
    path.chmod(0o755)
    return str(path)
