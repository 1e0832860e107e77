"""First on PYTHONPATH, this gives torchvision's CIFAR10 the attributes in GENSWEEP_TEST_CIFAR, in any process."""

import importlib.abc
import importlib.machinery
import json
import os
import runpy
import sys
from pathlib import Path


class Finder(importlib.abc.MetaPathFinder):
    def find_spec(self, name, path, target=None):
        if name != "torchvision.datasets.cifar":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_change(module):
            execute(module)
            for attribute, value in json.loads(os.environ["GENSWEEP_TEST_CIFAR"]).items():
                setattr(module.CIFAR10, attribute, value)

        spec.loader.exec_module = execute_and_change
        return spec


sys.meta_path.insert(0, Finder())
hooks = runpy.run_path(str(Path(__file__).parents[1] / "hooks/sitecustomize.py"))  # which this file hides
