"""Lazy imports of a package's public names, so that its settings can be imported without loading CDK."""

from collections.abc import Callable
from importlib import import_module


def on_first_use(package: str, **modules: str) -> Callable[[str], object]:
    """Returns a module `__getattr__` for `package`. `modules` maps each name to the submodule that has it."""

    def find(name: str) -> object:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{modules[name]}"), name)

    return find
