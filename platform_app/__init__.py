"""Settings loading, the network, wiring, compliance and the command line."""

from typing import TYPE_CHECKING

from etcd_agent.common.exports import on_first_use

__all__ = ["Platform", "Settings", "main"]

if TYPE_CHECKING:
    from platform_app.app import main
    from platform_app.settings import Settings
    from platform_app.stacks import Platform
else:
    __getattr__ = on_first_use(__name__, Platform="stacks", Settings="settings", main="app")
