"""Which tests are `slow`, and so left out of the quick tier, besides those that say so themselves."""

import ast
import inspect
import re
from functools import cache

COSTLY_FIXTURES = {"cluster", "wheel"}
COSTLY_CODE = re.compile(
    r"""
      \bsubprocess\.\w+\( | \blab\.start\( | \bmultiprocessing\. | \bNotebookClient\(  # a new interpreter
    | \blab\.run\(\s*"(launch|measure)"(?!.*"--(no-ray|dry-run)") | \bcluster_for\(    # Ray
    | \bfrom_pretrained\( | \bpretrained=True                                          # a download
    | \bsync_playwright\(                                                              # a browser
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
        source = _definitions(module).get(name, "")
        if COSTLY_CODE.search(source):
            return True
        waiting |= set(re.findall(r"(?<![.\w])(\w+)\(", source)) - met
    return False


@cache
def _definitions(module):
    """The source of each function, fixture and class, by name."""
    lines = inspect.getsource(module).splitlines(keepends=True)
    nodes = (node for node in ast.parse("".join(lines)).body if isinstance(node, ast.FunctionDef | ast.ClassDef))
    return {node.name: "".join(lines[node.lineno - 1 : node.end_lineno]) for node in nodes}
