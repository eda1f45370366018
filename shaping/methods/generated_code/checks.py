"""The allow-list for generated code. It catches mistakes, and is not a security boundary."""

import ast
import functools
import importlib.util
import math
import os
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from shaping.methods.generated_code.mutations import find_mutation
from shaping.methods.generated_code.program import BUILTINS, FILE_NAME, CodeError
from shaping.utils.errors import ShapingError, first_line
from shaping.utils.settings import Mark

MAX_CHARACTERS = 20_000
PARAMETERS = {"progress": ("state",), "reward": ("state", "action")}

# No `while`: the trial sees only some states, and a loop that hangs on another would hang training.
_SYNTAX = (
    *(ast.Module, ast.FunctionDef, ast.Lambda, ast.arguments, ast.arg, ast.Return, ast.Call),
    *(ast.keyword, ast.Starred, ast.Import, ast.ImportFrom, ast.alias, ast.Expr, ast.Pass),
    *(ast.Assign, ast.AugAssign, ast.AnnAssign, ast.NamedExpr, ast.If, ast.IfExp, ast.For),
    *(ast.Break, ast.Continue, ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Constant),
    *(ast.boolop, ast.operator, ast.unaryop, ast.cmpop, ast.Load, ast.Store, ast.Name),
    *(ast.Attribute, ast.Subscript, ast.Slice, ast.List, ast.Tuple, ast.Dict, ast.Set),
    *(ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.comprehension),
    *(ast.JoinedStr, ast.FormattedValue),
)
_ATTRIBUTES = {
    *(name for name in dir(math) if not name.startswith("_")),
    *("abs", "all", "any", "arccos", "arcsin", "arctan", "arctan2", "argmax", "argmin", "argwhere"),
    *("array", "asarray", "astype", "clip", "concatenate", "count_nonzero", "cross", "dot"),
    *("flatten", "float32", "float64", "int32", "int64", "item", "linalg", "max", "maximum"),
    *("mean", "min", "minimum", "ndarray", "nonzero", "norm", "ones", "power", "ravel", "reshape"),
    *("round", "shape", "sign", "size", "square", "stack", "std", "sum", "tolist", "where"),
    *("add", "append", "copy", "count", "extend", "get", "index", "items", "keys", "pop", "sort"),
    *("endswith", "lower", "split", "startswith", "strip", "update", "values", "zeros"),
}
_DEFINITION = re.compile(r"^def\s+\w+\s*\(", re.MULTILINE)
_TYPES = {"Any", "Dict", "List", "Mapping", "Optional", "Sequence", "Tuple", "Union"}
_IMPORTS = {"math": _ATTRIBUTES, "numpy": _ATTRIBUTES, "typing": _TYPES}


def check(source: str, function: str) -> None:
    """Raise a ``CodeError`` unless ``source`` defines ``function``, with only what is allowed."""
    if len(source) > MAX_CHARACTERS:
        raise CodeError(f"it is longer than {MAX_CHARACTERS} characters.")
    try:
        module = ast.parse(source, FILE_NAME)
        compile(module, FILE_NAME, "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise CodeError(f"it is not Python ({first_line(error)}).") from None
    nodes = list(ast.walk(module))
    known = {*BUILTINS, "math", "np", *map(_bound_name, nodes)}
    for node in nodes:
        if objection := _disallowed(node, known):
            raise CodeError(f"line {getattr(node, 'lineno', 0)}: {objection} is not allowed.")
    if name := find_mutation(module):
        raise CodeError(
            f"line {name.lineno}: it changes {name.id!r}, which outlives the call and would mix "
            "environments and episodes. It must remember nothing, so put what it needs in `state`."
        )
    wanted = PARAMETERS[function]
    defined = (node for node in module.body if isinstance(node, ast.FunctionDef))
    if (function, len(wanted)) not in {(node.name, len(node.args.args)) for node in defined}:
        raise CodeError(f"it does not define {function}({', '.join(wanted)}).")


def source_of(function: str, value: Any) -> str:
    """Return the checked text of a setting that holds code, or the path of a file of code."""
    try:
        if isinstance(value, os.PathLike) or not _DEFINITION.search(str(value)):
            with Path(str(value)).expanduser().open("rb") as file:
                value = importlib.util.decode_source(file.read(4 * MAX_CHARACTERS + 4))
        check(value, function)
    except (CodeError, SyntaxError, UnicodeError) as error:
        raise ShapingError(
            f"the code cannot be used: {str(error).rstrip('.')}. It must be UTF-8 text, with "
            "only arithmetic, conditions, for loops, math and the basics of NumPy."
        ) from None
    return str(value)


RewardCode = Annotated[str, BeforeValidator(functools.partial(source_of, "reward")), Mark.FILE]
ProgressCode = Annotated[str, BeforeValidator(functools.partial(source_of, "progress")), Mark.FILE]


def _bound_name(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name, ctx=ast.Store()) | ast.FunctionDef(name=name) | ast.arg(arg=name):
            return name
        case ast.alias():
            return node.asname or node.name
    return None


def _disallowed(node: ast.AST, known: set[str | None]) -> str | None:
    match node:
        case ast.Name(id=name) if name not in known or name.startswith("__"):
            return f"the name {name!r}"
        case ast.Attribute(attr=name) if name not in _ATTRIBUTES or type(node.ctx) is not ast.Load:
            return f"the attribute {name!r}"
        case ast.Import(names=names) if any(alias.name not in _IMPORTS for alias in names):
            return repr(ast.unparse(node))
        case ast.ImportFrom(module=module, names=names):
            fine = not node.level and {a.name for a in names} <= _IMPORTS.get(module or "", set())
            return None if fine else repr(ast.unparse(node))
    return None if isinstance(node, _SYNTAX) else f"`{type(node).__name__.lower()}`"
