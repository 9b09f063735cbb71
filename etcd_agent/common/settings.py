"""What every package's settings model is built on."""

from typing import Self

from pydantic import BaseModel, ConfigDict, ModelWrapValidatorHandler, ValidationError, model_validator
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from etcd_agent.common.tokens import NEEDED_AT_SYNTH, is_token


class Section(BaseModel):
    """Refuses unknown keys. An attribute's docstring is its description in the settings reference."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    @model_validator(mode="wrap")
    @classmethod
    def _explains_refused_tokens(cls, values: object, check: ModelWrapValidatorHandler[Self]) -> Self:
        """A setting's own message would describe the form of a value, which is no help with a token."""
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
            f"{construct} was given settings with enabled=False, but a construct always builds: "
            "create it only `if settings.enabled`"
        )


def _refuses_token(detail: ErrorDetails) -> bool:
    return detail["type"] != "extra_forbidden" and is_token(detail["input"])


def _explained(detail: ErrorDetails) -> InitErrorDetails:
    kind, message = ("token", NEEDED_AT_SYNTH) if _refuses_token(detail) else (detail["type"], detail["msg"])
    return InitErrorDetails(type=PydanticCustomError(kind, message), loc=detail["loc"], input=detail["input"])
