"""The settings: their model, and how they are loaded and checked."""

from platform_app.settings.model import ComplianceSettings, NetworkSettings, Settings

__all__ = ["ComplianceSettings", "NetworkSettings", "Settings"]
