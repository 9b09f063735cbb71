"""The demo's `kill` and `wait` programs: sends the arguments to the running demo, and prints its reply.

The current folder must be the demo's, which holds the socket.
"""

import json
import socket
import sys

SOCKET = "control"


def main():
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(SOCKET)
        connection.sendall(json.dumps(sys.argv[1:]).encode() + b"\n")
        for line in connection.makefile():
            reply = json.loads(line)
            if "exit" in reply:
                return reply["exit"]
            print(reply["print"], flush=True)
    return "The demo has stopped."


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError:
        sys.exit("The demo has stopped.")
    except KeyboardInterrupt:
        sys.exit(130)
