"""An assertion for the tests of invalid `eks` settings."""

import pytest
from pydantic import ValidationError

from eks_karpenter.settings import EksSettings
from etcd_agent.common.tokens import plain_text


def assert_refused(settings, key, words):
    """Asserts that the settings have exactly one error, which is at the dotted `key` and contains `words`."""
    with plain_text(), pytest.raises(ValidationError) as caught:
        EksSettings.model_validate(settings)
    (error,) = caught.value.errors()
    assert ".".join(map(str, error["loc"])) == key
    assert words in error["msg"]
