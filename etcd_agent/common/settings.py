"""The base class of every package's settings model."""

from typing import Self

from pydantic import BaseModel, ConfigDict, ModelWrapValidatorHandler, ValidationError, model_validator
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from etcd_agent.common.tokens import NEEDED_AT_SYNTH, is_token


class Section(BaseModel):
    """A section of the settings, which is immutable and refuses unknown keys.

    The docstring of each attribute becomes that setting's description in the settings reference.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    @model_validator(mode="wrap")
    @classmethod
    def _explains_refused_tokens(cls, values: object, check: ModelWrapValidatorHandler[Self]) -> Self:
        """Rewords each validation error that a CDK token caused, to say that the value is needed at synth.

        The original error describes the expected format, which does not help a user who passed a token.
        """
        try:
            return check(values)
        except ValidationError as error:
            details = error.errors()
            if not any(map(_refuses_token, details)):
                raise
            raise ValidationError.from_exception_data(error.title, list(map(_explained, details))) from None


def require_enabled(enabled: bool, construct: str) -> None:
    if not enabled:
        raise ValueError(
            f"{construct} was given settings with enabled=False, but a construct cannot be disabled: "
            "create it only `if settings.enabled`"
        )


def _refuses_token(detail: ErrorDetails) -> bool:
    return detail["type"] != "extra_forbidden" and is_token(detail["input"])


def _explained(detail: ErrorDetails) -> InitErrorDetails:
    if _refuses_token(detail):
        error = PydanticCustomError("token", NEEDED_AT_SYNTH)
    else:
        error = PydanticCustomError(detail["type"], detail["msg"])
    return InitErrorDetails(type=error, loc=detail["loc"], input=detail["input"])
