"""A fake AWS that validates each request and response against botocore's model of the service.

The fake never opens a socket. It fails the test on any call that could change the account, and answers
AccessDenied to any call for which the test has set no response. To exercise pagination, it returns an empty
first page and then one item on each page.
"""

import copy

import boto3
import botocore.session
from botocore import xform_name
from botocore.awsrequest import AWSResponse
from botocore.exceptions import DataNotFoundError
from botocore.validate import validate_parameters

ACCOUNT = "111122223333"
REGION = "eu-west-1"
CALLER = f"arn:aws:sts::{ACCOUNT}:assumed-role/Admin/someone"
READING = ("Describe", "Get", "Head", "List")
# Error codes that any call may return, although botocore's models do not list them. The models list no errors
# at all for EC2, so an EC2 call may return any code.
COMMON_ERRORS = {"AccessDenied", "Throttling", "ValidationError"}
# Loading a model is slow, so all sessions share one loader.
_MODELS = botocore.session.get_session()


class Refusal(Exception):
    """An error response from AWS. A test sets it as an answer, or raises it from an answering function."""

    def __init__(self, code, message=""):
        self.code, self.message = code, message


class Aws:
    def __init__(self, region=REGION):
        core = botocore.session.Session({"profile": (None, None, None, None)})
        for name in ("config_file", "credentials_file"):
            core.set_config_variable(name, "/dev/null")
        core.register_component("data_loader", _MODELS.get_component("data_loader"))
        self.session = boto3.Session("test", "test", region_name=region, botocore_session=core)
        self.session.events.register("before-parameter-build", self._remember)
        self.session.events.register("before-call", self._respond)
        self.region, self.calls, self._answers = region, [], {}
        self.answer("sts.get_caller_identity", {"Account": ACCOUNT, "Arn": CALLER})

    def answer(self, call, answer, region=None):
        """Sets the response to a call, such as "ec2.describe_vpcs".

        `answer` is a response, a Refusal, or a function that takes the call's parameters and returns either.
        """
        self._answers[call, region or self.region] = answer

    def deny(self, call, region=None):
        self.answer(call, Refusal("AccessDenied", f"You may not call {call}"), region)

    def _remember(self, params, context, **_):
        context["parameters"] = copy.deepcopy(params)

    def _respond(self, model, context, **_):
        assert model.name.startswith(READING), f"{model.name} could change the account"
        service, parameters = model.service_model.service_name, context["parameters"]
        call = f"{service}.{xform_name(model.name)}"
        region = self.region if context["client_region"] == "aws-global" else context["client_region"]
        self.calls.append((call, region, parameters))
        answer = self._answers.get((call, region), Refusal("AccessDenied", call))
        paging = _paging(service, model.name)
        token = parameters.pop(paging["input_token"], None) if paging else None
        try:
            answer = answer(**parameters) if callable(answer) else answer
            if isinstance(answer, Refusal):
                raise answer
        except Refusal as refusal:
            known = COMMON_ERRORS | {shape.error_code for shape in model.error_shapes}
            assert service == "ec2" or refusal.code in known, f"{call} never fails with {refusal.code}"
            error = {"Error": {"Code": refusal.code, "Message": refusal.message}, "ResponseMetadata": {}}
            return AWSResponse("", 400, {}, None), error
        validate_parameters(answer, model.output_shape)
        answer = copy.deepcopy(answer)
        return AWSResponse("", 200, {}, None), _page(answer, paging, token, parameters) if paging else answer


def _paging(service, operation):
    try:
        paging = _MODELS.get_paginator_model(service).get_paginator(operation)
    except (DataNotFoundError, ValueError):
        return None
    return paging if all(isinstance(paging[key], str) for key in ("input_token", "result_key")) else None


def _page(answer, paging, token, parameters):
    # DescribeStacks returns a stack that is asked for by name on the first page.
    if "StackName" in parameters and paging["result_key"] == "Stacks":
        return answer
    key, number = paging["result_key"], int(token.removeprefix("page-")) if token else 0
    items = answer.get(key, [])
    page = answer | {key: items[number - 1 : number] if number else []}
    if number < len(items):
        page[paging["output_token"]] = f"page-{number + 1}"
    if "more_results" in paging:
        page[paging["more_results"]] = number < len(items)
    return page
