"""`lb.load`."""

import importlib
from typing import Any

from linbayes.core.typing import FilePath
from linbayes.storage import archive

_MODULES = (
    "filters",
    "models.discriminant",
    "models.linear",
    "models.logistic",
    "models.naive_bayes",
    "models.poisson",
)


def load(path: FilePath) -> Any:
    """Open a model or filter that `save` wrote. Loading runs no code from the file."""
    modules = [importlib.import_module(f"linbayes.{name}") for name in _MODULES]
    kinds = {name: cls for module in modules for name, cls in vars(module).items() if hasattr(cls, "_restore")}
    return archive.read(path, lambda kind, content: kinds[kind]._restore(content))
