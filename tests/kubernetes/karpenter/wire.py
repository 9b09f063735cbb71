"""An HTTP server on loopback that speaks AWS's wire protocols for the stand-ins.

The stand-ins receive and return dictionaries in the form that boto3 uses.
"""

import contextlib
import functools
import json
import re
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote
from xml.sax.saxutils import escape

import botocore.session

# The services that take query strings and answer in XML, each with its error envelope. The rest use JSON.
XML_ERRORS = {
    "ec2": "<Response><Errors><Error>{}</Error></Errors></Response>",
    "iam": "<ErrorResponse><Error>{}</Error></ErrorResponse>",
}


class AwsError(Exception):
    """An error that the server sends to the caller. Raise it as `AwsError(code, message)`."""


@contextlib.contextmanager
def serve(answer, failures):
    """Starts the server and yields its URL.

    Each request is passed to `answer(access_key, region, service, action, request)`. Any exception other than
    AwsError means that the stand-in is incomplete, so its traceback is added to `failures`.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            key, _, region, service, _ = re.search("Credential=([^,]+)", self.headers["Authorization"])[
                1
            ].split("/")
            try:
                action, request = _read(service, self.path, self.headers, body)
                status, text = 200, _write(service, action, answer(key, region, service, action, request))
            except AwsError as error:
                status, text = 400, _write_error(service, *error.args)
            except Exception:
                failures.append(traceback.format_exc())
                status, text = 500, ""
            # The controller closes its connections when it is stopped, even while a request is pending.
            with contextlib.suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Length", str(len(text.encode())))
                self.end_headers()
                self.wfile.write(text.encode())

        do_GET = do_POST

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128  # The controller makes dozens of calls at once.

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@functools.cache
def _model(service):
    return botocore.session.get_session().get_service_model(service)


def _read(service, path, headers, body):
    """Returns the action and the parameters of an HTTP request."""
    if service == "eks":
        return "DescribeCluster", {"name": re.fullmatch("/clusters/([^/]+)", path)[1]}
    if service == "arc-zonal-shift":
        resource = re.fullmatch("/managedresources/([^/]+)", path)[1]
        return "GetManagedResource", {"resourceIdentifier": unquote(resource)}
    if service not in XML_ERRORS:
        return headers["X-Amz-Target"].rpartition(".")[2], json.loads(body)
    tree = {}
    for key, value in parse_qsl(body, keep_blank_values=True):
        *parents, leaf = key.lower().split(".")
        functools.reduce(lambda branch, name: branch.setdefault(name, {}), parents, tree)[leaf] = value
    return tree["action"], _from_query(_model(service).operation_model(tree["action"]).input_shape, tree)


def _from_query(shape, value):
    """Converts nested query parameters to the names and types of a botocore shape."""
    match shape.type_name:
        case "structure":
            return {
                name: _from_query(member, value[key])
                for name, member in shape.members.items()
                if (
                    key := member.serialization.get(
                        "queryName", member.serialization.get("name", name)
                    ).lower()
                )
                in value
            }
        case "list":
            return [_from_query(shape.member, value[index]) for index in sorted(value, key=int)]
        case "integer" | "long":
            return int(value)
        case "boolean":
            return value == "true"
    return value


def _write(service, action, reply):
    if service not in XML_ERRORS:
        return json.dumps(reply)
    shape = _model(service).operation_model(action).output_shape
    text = _to_xml(shape, reply) if reply else ""
    if service == "iam":
        text = _element(f"{action}Result", text)
    return _element(f"{action}Response", text)


def _write_error(service, code, message):
    if service not in XML_ERRORS:
        return json.dumps({"__type": code, "message": message})
    if (service, code) == ("ec2", "AccessDenied"):
        code = "UnauthorizedOperation"
    return XML_ERRORS[service].format(_element("Code", code) + _element("Message", escape(message)))


def _to_xml(shape, value):
    match shape.type_name:
        case "structure":
            children = [(name, shape.members[name], item) for name, item in value.items()]
        case "list":
            children = [("member", shape.member, item) for item in value]
        case "boolean":
            return json.dumps(value)
        case _:
            return escape(str(value))
    return "".join(
        _element(member.serialization.get("name", name), _to_xml(member, item))
        for name, member, item in children
    )


def _element(name, text):
    return f"<{name}>{text}</{name}>"
