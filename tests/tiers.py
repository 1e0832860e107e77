"""Which tests are `slow`, and so left out of the quick tier, besides those that say so themselves."""

import inspect
import re
from functools import cache

# Ray, a browser and a wheel.
COSTLY_FIXTURES = {"cluster", "browser", "wheel"}
COSTLY_CODE = re.compile(
    r"""
      \bsubprocess\.\w+\( | \blab\.start\( | \bmultiprocessing\. | \bNotebookClient\(  # a new interpreter
    | \blab\.run\(\s*"(launch|measure)"(?!.*"--(no-ray|dry-run)") | \bcluster_for\(    # Ray
    | \bfrom_pretrained\( | \bpretrained=True                                          # a download
    """,
    re.VERBOSE,
)


def is_slow(item):
    """By the fixtures that a test takes, and by its code and that of the helpers and fixtures in its file."""
    if not COSTLY_FIXTURES.isdisjoint(item.fixturenames):
        return True
    return any(_is_costly(item.module, name) for name in (item.originalname, *item.fixturenames))


@cache
def _is_costly(module, name):
    waiting, met = {name}, set()
    while waiting:
        met.add(name := waiting.pop())
        source = _source(module, name)
        if COSTLY_CODE.search(source):
            return True
        waiting |= set(re.findall(r"(?<![.\w])(\w+)\(", source)) - met
    return False


@cache
def _source(module, name):
    """Of a function that the module defines."""
    function = inspect.unwrap(vars(module).get(name))
    return inspect.getsource(function) if inspect.isfunction(function) and function.__globals__ is vars(module) else ""
