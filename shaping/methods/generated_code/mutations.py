"""Finds where generated code changes an object that would outlive the call.

It only follows names, so it misses indirect cases. ``Program`` ensures that those keep no state.
"""

import ast
from collections import Counter
from collections.abc import Iterable, Iterator

Function = ast.FunctionDef | ast.Lambda
_MUTATORS = {"add", "append", "extend", "pop", "sort", "update"}


def find_mutation(module: ast.Module) -> ast.Name | None:
    """Return a name through which ``reward`` or ``progress`` could remember an earlier call."""
    nodes = list(_walk(module.body))
    shared = set(_bound(nodes))
    functions = {node.name: node for node in nodes if isinstance(node, ast.FunctionDef)}
    builders = {_callee(node) for node in nodes}  # these may fill a table before the first call
    jobs: list[tuple[Function, frozenset[str], frozenset[str]]] = []
    for function in (node for node in nodes if isinstance(node, Function)):
        if isinstance(function, ast.FunctionDef) and function.name in builders:
            closed_over = shared | set(_bound(_walk(function.body)))
            jobs += [(inner, frozenset(closed_over), frozenset()) for inner in _returned(function)]
        else:
            jobs.append((function, frozenset(shared), frozenset()))
    for function, outer, given in jobs:  # which grows
        nodes = list(_walk(function.body if isinstance(function.body, list) else [function.body]))
        persistent = _persistent_names(function, nodes, outer, given)
        for node in nodes:
            if (name := _root(_changed(node))) and name.id in persistent:
                return name
            if isinstance(node, Function):
                job = node, persistent, frozenset[str]()
            elif isinstance(node, ast.Call) and (helper := functions.get(_callee(node))):
                pairs = zip(helper.args.args, node.args, strict=False)
                passed = (to.arg for to, value in pairs if _is_among(value, persistent))
                job = helper, frozenset(shared), frozenset(passed)
            else:
                continue
            if job not in jobs:
                jobs.append(job)
    return None


def _persistent_names(
    function: Function, nodes: list[ast.AST], outer: frozenset[str], given: frozenset[str]
) -> frozenset[str]:
    """Return the names of what outlives a call: ``outer`` ones, defaults, and their aliases."""
    taken, assigned = function.args, _bound(nodes)
    parameters = {node.arg for node in _walk([taken]) if isinstance(node, ast.arg)}
    defaults = [
        *zip(reversed(taken.posonlyargs + taken.args), reversed(taken.defaults), strict=False),
        *zip(taken.kwonlyargs, taken.kw_defaults, strict=True),
    ]
    held = {to.arg for to, value in defaults if value and not isinstance(value, ast.Constant)}
    persistent = ((outer - parameters) | given | held) - set(assigned)
    for node in nodes:
        match node:
            case ast.Assign(targets=[ast.Name(id=alias)], value=value) if assigned[alias] == 1:
                persistent |= {alias} if _is_among(value, persistent) else set()
    return persistent


def _changed(node: ast.AST) -> ast.expr | None:
    match node:
        case ast.Subscript(value=value, ctx=ast.Store()) | ast.keyword(arg="out", value=value):
            return value
        case ast.Call(func=ast.Attribute(value=value, attr=method)) if method in _MUTATORS:
            return value
        case ast.Call(func=ast.Name(id="next"), args=[value, *_]):
            return value
    return None


def _root(node: ast.expr | None) -> ast.Name | None:
    """Return the name that ``node`` is, or is an item of. A slice or a mask may make a copy."""
    while isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        node = node.value
    return node if isinstance(node, ast.Name) else None


def _is_among(node: ast.expr, names: frozenset[str]) -> bool:
    return (name := _root(node)) is not None and name.id in names


def _returned(function: ast.FunctionDef) -> list[Function]:
    nodes = list(_walk(function.body))
    values = [node.value for node in nodes if isinstance(node, ast.Return)]
    names = {value.id for value in values if isinstance(value, ast.Name)}
    named = [node for node in nodes if isinstance(node, ast.FunctionDef) and node.name in names]
    return [*named, *(value for value in values if isinstance(value, ast.Lambda))]


def _callee(node: ast.AST) -> str:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else ""


def _bound(nodes: Iterable[ast.AST]) -> Counter[str]:
    return Counter(n.id for n in nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Store)


def _walk(body: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield the nodes of ``body`` in order, but none inside the functions that it defines."""
    stack = list(body)[::-1]
    while stack:
        yield (node := stack.pop())
        if not isinstance(node, Function):
            stack += reversed(list(ast.iter_child_nodes(node)))
