"""The HTTP server through which tasks reach AWS, and in which a drill injects AWS's faults.

The gateway answers task metadata and the ECS API itself, and forwards other requests to the emulator.
"""

import json
import random
import threading
import time
from fnmatch import fnmatch
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import urllib3

# The simulated latency of S3 for the objects in `Gateway.distant`.
S3_SECONDS = 0.03
# The name of each service, by the prefix of its requests' X-Amz-Target header. S3's requests have none.
TARGETS = {
    "TrentService": "kms",
    "AmazonEC2ContainerServiceV20141113": "ecs",
    "secretsmanager": "secretsmanager",
    "Logs_20140328": "logs",
}
# For each fault, the HTTP status and error code that S3 returns, and then those that other services return.
REFUSALS = {
    "failing": ((500, "InternalError"), (500, "ServerException")),
    "throttling": ((503, "SlowDown"), (400, "ThrottlingException")),
    "denying": ((403, "AccessDenied"), (400, "AccessDeniedException")),
}


class Gateway(ThreadingHTTPServer):
    """The tasks' AWS endpoint. To inject a fault, set an entry of `faults`, such as `faults["s3"]`.

    - "failing", "throttling" and "denying" answer with an error from REFUSALS.
    - "hanging" never answers.
    - "stale" gives outdated answers about tasks (ECS) or about the record (S3).
    - "losing replies" carries out the request, but drops the reply to every PUT and to some other requests.
    """

    request_queue_size = 128

    def __init__(self, address, emulator_url, tasks, policy):
        super().__init__((address, 0), Handler)
        self.url = f"http://{address}:{self.server_port}"
        self.emulator = urllib3.connection_from_url(emulator_url, maxsize=32, retries=False, timeout=60)
        self.tasks, self.policy = tasks, policy
        self.faults = {}
        self.false_404s = 0
        """The share of object GETs and HEADs that get a false 404, as in a newly versioned bucket."""
        self.false_404s_given = 0
        self.distant = {}
        """Bodies by URL path, which are served after S3_SECONDS. They bypass the slow emulator."""
        self.replication = {}
        """Replication statuses that replace the emulator's, each for the keys that contain its text."""
        self.struck = dict.fromkeys(["s3", *TARGETS.values()], 0)
        """How many requests to each service have arrived while that service had a fault."""
        self.calls = set()
        """The IAM actions that tasks have used, such as "s3:GetObject"."""
        self.denied = []
        """The requests that the emulator refused because the task role lacks a permission."""
        self.last_record = None
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Ignores the error without printing it, because killed tasks often disconnect in mid-request."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def serve(self):
        gateway = self.server
        if self.path.startswith("/metadata/"):
            return self.reply(200, {}, json.dumps(gateway.tasks[self.path.split("/")[2]].metadata()).encode())
        if self.command == "GET" and self.path in gateway.distant:
            time.sleep(S3_SECONDS)
            return self.reply(200, {}, gateway.distant[self.path])
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        target, _, operation = self.headers.get("X-Amz-Target", "").partition(".")
        service = TARGETS.get(target, "s3")
        gateway.calls.add(f"{service}:{operation or self.s3_action()}")
        fault = gateway.faults.get(service)
        gateway.struck[service] += bool(fault)
        if fault in REFUSALS:
            return self.refuse(service, fault)
        if fault == "hanging":
            self.close_connection = True
            self.connection.settimeout(60)
            return self.rfile.read(1)  # This read blocks until the caller gives up and disconnects.

        reads_object = service == "s3" and self.s3_action().startswith("GetObject")
        if reads_object and random.random() < gateway.false_404s:
            gateway.false_404s_given += 1
            return self.refuse_as_s3(404, "NoSuchKey")

        if service == "ecs":
            reply = self.ecs(operation, json.loads(body), stale=fault == "stale")
        else:
            answer = gateway.emulator.urlopen(self.command, self.path, body, dict(self.headers))
            reply = answer.status, answer.headers, answer.data
        if self.command == "HEAD":
            for part, status in list(gateway.replication.items()):
                if part in self.path:
                    reply[1]["x-amz-replication-status"] = status
        if reply[0] >= 400 and b"AccessDenied" in reply[2]:
            gateway.denied.append(f"{self.command} {self.path} {operation}: {reply[2]}")
        if self.command == "GET" and self.path.endswith("/cluster.json"):
            if fault == "stale":
                reply = gateway.last_record
            gateway.last_record = reply
        # Lose the replies to half of the first attempts, but to only a fifth of boto3's retries, so that a
        # whole pass of an agent's loop can still succeed.
        one_in = 2 if self.headers.get("amz-sdk-request", "").startswith("attempt=1") else 5
        if fault == "losing replies" and (self.command == "PUT" or gateway.struck[service] % one_in == 1):
            self.close_connection = True
            return None
        return self.reply(*reply)

    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = serve

    def s3_action(self):
        url = urlsplit(self.path)
        if url.query == "delete":
            return "DeleteObject"
        if self.command in ("GET", "HEAD"):
            query = parse_qs(url.query, keep_blank_values=True)
            actions = {
                "list-type": "ListBucket",
                "versions": "ListBucketVersions",
                "versionId": "GetObjectVersion",
            }
            return next((action for name, action in actions.items() if name in query), "GetObject")
        return "AbortMultipartUpload" if self.command == "DELETE" else "PutObject"

    def ecs(self, operation, request, stale):
        """Answers DescribeTasks or StopTask, and returns the status, headers and body.

        The task role's policy is checked here, because the emulator would check it against the cluster's ARN,
        whereas AWS checks it against each task's ARN.
        """
        arns = request.get("tasks") or [request["task"]]
        allowed = [each["Resource"] for each in self.server.policy if f"ecs:{operation}" in each["Action"]]
        if not all(any(fnmatch(arn, pattern) for pattern in allowed) for arn in arns):
            return 400, {}, b'{"__type": "AccessDeniedException"}'
        if operation == "StopTask":
            task = self.server.tasks[request["task"].rsplit("/", 1)[1]]
            if task.wanted:
                task.terminate()
            return 200, {}, b"{}"
        tasks, failures = [], []
        for arn in arns:
            task = self.server.tasks[arn.rsplit("/", 1)[1]]
            if not stale:
                tasks.append({"taskArn": arn, **task.description()})
            elif task.state == "STOPPED":  # A stale ECS reports that stopped tasks are still running.
                tasks.append({"taskArn": arn, "lastStatus": "RUNNING", "healthStatus": "HEALTHY"})
            else:
                # A stale ECS has not heard of the other tasks yet. The failure gives the task's id, not the
                # ARN from the request, because the agent must not rely on ECS repeating that ARN.
                failures.append({"arn": task.id, "reason": "MISSING"})
        return 200, {}, json.dumps({"tasks": tasks, "failures": failures}).encode()

    def refuse(self, service, fault):
        if service == "s3":
            return self.refuse_as_s3(*REFUSALS[fault][0])
        status, code = REFUSALS[fault][1]
        return self.reply(status, {}, json.dumps({"__type": code, "message": "drill"}).encode())

    def refuse_as_s3(self, status, code):
        return self.reply(status, {}, f"<Error><Code>{code}</Code><Message>drill</Message></Error>".encode())

    def reply(self, status, headers, body):
        self.send_response_only(status)
        for name, value in headers.items():
            if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(name, value)
        length = headers.get("Content-Length", 0) if self.command == "HEAD" else len(body)
        self.send_header("Content-Length", str(length))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
