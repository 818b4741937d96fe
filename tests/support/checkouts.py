"""Other systems' own PyTorch models, built from checkouts that the user has made. They need `yacs` and `tabulate`."""

import contextlib
import importlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import torchvision


@contextlib.contextmanager
def checkout(folder: Path) -> Iterator[Callable[[str], ModuleType]]:
    """An importer of a checkout's modules, which are forgotten afterwards: the systems use the same names.

    Meanwhile torchvision's ResNet-50 downloads no weights.
    """
    resnet50, root = torchvision.models.resnet50, str(folder.resolve())

    def untrained(**_: Any) -> Any:
        return resnet50()

    with mock.patch.object(sys, "path", [root, *sys.path]), mock.patch("torchvision.models.resnet.resnet50", untrained):
        try:
            yield importlib.import_module
        finally:
            for name, module in list(sys.modules.items()):
                places = [vars(module).get("__file__"), *_folders(module)] if module else []
                if any(str(place).startswith(root) for place in places):
                    del sys.modules[name]


def _folders(module: ModuleType) -> list[str]:
    with contextlib.suppress(KeyError, TypeError):  # a namespace package whose parent is already forgotten
        return list(vars(module).get("__path__", ()))
    return []


def configured(folder: Path, module: str, network: str, **fields: Any) -> Any:
    """SeqNet, OIMNet++ or COAT, from its defaults. In a field's name, __ stands for a dot."""
    with checkout(folder) as load:
        config = load("defaults").get_default_cfg()
        config.merge_from_list([each for name, value in fields.items() for each in (name.replace("__", "."), value)])
        return getattr(load(module), network)(config)
