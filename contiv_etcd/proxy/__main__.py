from . import sources
from .config import ProxyConfig
from .supervisor import supervise

config = ProxyConfig.from_environment()
supervise(
    config,
    credentials=lambda: sources.credentials(config.secret, config.secret_seconds),
    members=lambda: sources.members(config.node_selector),
)
