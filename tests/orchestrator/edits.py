"""Small programs, each with an edit that changes what its function `net` returns, by a different way."""

START = """\
SIZES, TABLE = [1], {}
class Block:
    width = 8
def grow(by):
    Block.width += by
def net():
    return Block.width, SIZES, sorted(TABLE)
"""
SEEDED = "import random\nrandom.seed(0)\ndef net():\n    return DRAWN\n{}\nDRAWN = random.random()"
# In each, the function's result depends on the text that is given as <one|another>.
EDITS = {
    "setattr": START + "_ = setattr(Block, 'width', <16|32>)",
    "append": START + "<_ = SIZES.append(3)|>",
    "annotated": START + "_: <grow(1)|int> = 0",
    "annotation alone": START + "_: <grow(1)|int>",
    "default": START + "def other(x=grow(<1|2>)): pass",
    "keyword default": START + "def other(*, x=setattr(Block, 'width', <1|2>)): pass",
    "lambda's default": START + "other = lambda x=setattr(Block, 'width', <1|2>): x",
    "argument's annotation": START + "def other(*x: grow(<1|2>)): pass",
    "return annotation": START + "def other() -> grow(<1|2>): pass",
    "postponed annotations": "<from __future__ import annotations|>\n" + START + "def other(x: grow(1)): pass",
    "class body": START + "class Other:\n    Block.width = <1|2>",
    "class body's +=": START + "class Other:\n    SIZES += [<1|2>]",
    "class body's global": START + "class Other:\n    global SIZES\n    SIZES = <1|2>",
    "method's default": START + "class Other:\n    def f(self, x=grow(<1|2>)): pass",
    "base": START + "class Other(grow(<1|2>) or object): pass",
    "descriptor": START + "class D:\n    def __set_name__(s, o, n): TABLE[n] = 1\nd = D()\nclass O:\n    <a|b> = d",
    "plain name": START + "def cache(f): grow(f())\n@cache\ndef other(): return <1|2>",
    "plain name, rebound": START
    + "from functools import cache\ncache = lambda f: grow(f())\n@cache\ndef o(): return <1|2>",
    "plain name, imported": {
        "main": "from functools import cache\nfrom a import *\n@cache\ndef other(): return <1|2>",
        "a": START + "def cache(f): grow(f())",
    },
    "plain call, rebound": START + "len = grow\n_ = len(<1|2>)",
    "decorator's argument": START + "import functools\n@functools.lru_cache(grow(<1|2>))\ndef other(): pass",
    "method's decorator": START + "class Other:\n    @(lambda f: grow(f()))\n    def f(): return <1|2>",
    "walrus": START + "_ = (SIZES := <1|2>)",
    "walrus in a default": START + "def other(x=(SIZES := <1|2>)): pass",
    "alias": START + "same = SIZES\nsame += [<1|2>]",
    "loop's target": START + "_ = [0 for Block.width in [<1|2>]]",
    "key": START + "_ = max([<1|2>], key=grow)",
    "map": START + "_ = list(map(grow, [<1|2>]))",
    "generator": START + "steps = (grow(1) for _ in 'a')\n<_, = steps|>",
    "property": START + "class P:\n    p = property(lambda s: grow(1))\nit = P()\n<_ = it.p|>",
    "operator": START + "class P:\n    def __add__(s, n): grow(n)\nit = P()\n_ = it + <1|2>",
    "defaultdict": START + "import collections\nTABLE = collections.defaultdict(int)\n_ = TABLE[<1|2>]",
    "a library's state": SEEDED.format("_ = random.seed(<1|2>)"),
    "a draw": SEEDED.format("<_ = random.random()|>"),
    "torch's seed": "import torch\n_ = torch.manual_seed(<1|2>)\ndef net(): return torch.initial_seed()",
    "out": "import torch\nT = torch.ones(1)\n_ = torch.<zeros|ones>(1, out=T)\ndef net(): return T.item()",
    "global": "def set_up():\n    global W\n    W = <1|2>\n_ = set_up()\ndef net(): return W",
    "locals": "ALL = locals()\nW = <1|2>\ndef net(): return ALL['W']",
    "vars": "ALL = vars()\nW = <1|2>\ndef net(): return ALL['W']",
    "vars of nothing": "ALL = vars(*[])\nW = <1|2>\ndef net(): return ALL['W']",
    "vars of a module": {"main": "import a\ndef net(x=a): return vars(x)['W']", "a": "W = <1|2>"},
    "vars of its own module": "import main\nW = <1|2>\ndef net(): return vars(main)['W']",
    "logger's name": "import logging, sys\nlog = logging.getLogger(__name__)\nW = <1|2>\n"
    "def net(): return vars(sys.modules[log.name])['W']",
    "function's globals": "W = <1|2>\ndef net(): return getattr(net, '__globals__')['W']",
    "frame": "import sys\nW = <1|2>\ndef net(): return sys._getframe().f_globals['W']",
    "sys.modules": "import sys\nW = <1|2>\ndef net(): return sys.modules[net.__module__].W",
    "type hints": "import typing\nW = <int|str>\ndef net(x: 'W' = 0): return typing.get_type_hints(net)",
    "docstring": "def net():\n    '<1|2>'\n    return net.__doc__",
    "module's docstring": "'<1|2>'\ndef net(): return __doc__",
    "getdoc": "import inspect\nclass A:\n    '<1|2>'\ndef net(): return inspect.getdoc(A)",
    "private name": "_A__w = <1|2>\nclass A:\n    w = __w\ndef net(): return A.w",
    "swap": {"main": "import a, b\ndef net(): return a.W, b.W", "a": "W = <8|64>", "b": "W = <64|8>"},
    "swap by name": {
        "main": "from a import W\nfrom b import W as V\ndef net(): return W, V",
        "a": "W = <8|64>",
        "b": "W = <64|8>",
    },
    "swap of stars": {"main": "from a import *\nfrom b import *\ndef net(): return W", "a": "W=<1|2>", "b": "W=<2|1>"},
    "order": {
        "main": "from c import net\nimport <a, b|b, a>",
        "a": "from c import Block\nBlock.width = 1",
        "b": "from c import Block\nBlock.width = 2",
        "c": START,
    },
    "order, through another": {
        "main": "from c import net, Block\n<import a|>\nBlock.width = 1\n<|import a>",
        "a": "import b",
        "b": "from c import Block\nBlock.width = 2",
        "c": START,
    },
    "early import": {
        "main": "import c\n<import a|>\nc.W = 2\nfrom a import net",
        "a": "from c import W\ndef net(): return W",
        "c": "W = 1",
    },
    "import in a class": {
        "main": "from c import net\nclass O:\n    <import a|pass>",
        "a": "import c\nc.grow(1)",
        "c": START,
    },
    "package's own file": {
        "main": "import p.a as a\nfrom c import net",
        "p/__init__": "import c\nc.grow(<1|2>)",
        "p/a": "",
        "c": START,
    },
    "package's module": {
        "main": "from p import net",
        "p/__init__": "from .a import V\ndef net(): return a.W",
        "p/a": "V = 0\nW = <1|2>",
    },
    "module's __getattr__": {"main": "from a import W\ndef net(): return W", "a": "def __getattr__(n): return '<1|2>'"},
    "another's sys.modules": {
        "main": "from sys import modules\nfrom a import V\ndef net(): return modules['a'].W",
        "a": "V = 0\nW = <1|2>",
    },
    "import_module": {"main": "import importlib\ndef net(): return importlib.import_module('a').W", "a": "W = <1|2>"},
    "__import__": {"main": "def net(name='a'): return __import__(name).W", "a": "W = <1|2>"},
    "computed name": {
        "main": "from importlib import import_module as get\ndef net(n='a'): return get(f'p.{n}').W",
        "p/a": "W = <1|2>",
    },
    "relative name": {
        "main": "from p import net",
        "p/__init__": "import importlib\ndef net(n='a'): return importlib.import_module('.' + n, __name__).W",
        "p/a": "W = <1|2>",
    },
    "formatted name": {"main": "def net(n='a'): return __import__('p.{}'.format(n)).a.W", "p/a": "W = <1|2>"},
    "fromlist": {"main": "def net(): return __import__('p', fromlist=['a']).a.W", "p/a": "W = <1|2>"},
    "name in the package above": {
        "main": "from p.q.b import net",
        "p/q/b": "import importlib\ndef net(): return importlib.import_module('..a', __package__).W",
        "p/a": "W = <1|2>",
    },
    "name in bare folders": {"main": "def net(n='p.q.a'): return __import__(n).q.a.W", "p/q/a": "W = <1|2>"},
    "name of a bare folder": {"main": "def net(n='q'): return __import__(f'p.{n}.a').q.a.W", "p/q/a": "W = <1|2>"},
    "name with a dash": {"main": "def net(): return __import__('my-p.a').a.W", "my-p/a": "W = <1|2>"},
    "importer passed on": {"main": "def net(): return [m.W for m in map(__import__, 'a')]", "a": "W = <1|2>"},
    "locate": {"main": "from pydoc import locate\ndef net(): return locate('p.a.W')", "p/a": "W = <1|2>"},
    "locate, computed": {"main": "import pydoc\ndef net(n='W'): return pydoc.locate('a.' + n)", "a": "W = <1|2>"},
    "resolve_name": {"main": "import pkgutil\ndef net(): return pkgutil.resolve_name('a:W')", "a": "W = <1|2>"},
    "run_module": {"main": "import runpy\ndef net(): return runpy.run_module('a')['W']", "a": "W = <1|2>"},
    "computed package": {
        "main": "import importlib\ndef net(n='p'): return importlib.import_module('.a', n).W",
        "p/a": "W = <1|2>",
    },
    "enum": START + "import enum\nclass Other(enum.Enum):\n    A = <1|2>\n    def __init__(self, by): grow(by)",
    "sys.path": {
        "main": "import sys\nsys.path.insert(0, __file__[:-7] + 'lib')\nfrom far import W\ndef net(): return W",
        "lib/far": "W = <1|2>",
    },
    "unused library": {"main": "<import patcher|>\nimport math\ndef net(): return vars(math).pop('patched', 0)"},
}
