"""The time-outs and retries of the agent's calls to AWS."""

from botocore.config import Config

# Ordinary calls get short time-outs and one retry, because every caller tries again on its next pass.
FAIL_FAST = Config(connect_timeout=2, read_timeout=5, retries={"mode": "standard", "total_max_attempts": 2})
# Large transfers get more time and retries, because starting one again after a single slow reply is costly.
BULK_TRANSFER = Config(
    connect_timeout=2, read_timeout=30, retries={"mode": "standard", "total_max_attempts": 4}
)
