"""Checks the one error with which `eks` settings are refused."""

import pytest
from pydantic import ValidationError

from eks_karpenter.settings import EksSettings
from etcd_agent.common.tokens import plain_text


def assert_refused(settings, key, words):
    with plain_text(), pytest.raises(ValidationError) as caught:
        EksSettings.model_validate(settings)
    (error,) = caught.value.errors()
    assert ".".join(map(str, error["loc"])) == key
    assert words in error["msg"]
