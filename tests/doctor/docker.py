"""A program that answers as Docker's client does, and reaches no engine."""


def docker(folder, *, engine="linux/amd64", emulates=None):
    """With no `engine` it is not running, and with no `emulates` it has no buildx."""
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
