"""The user's own code that a name reaches, as a digest of each definition.

It reads source files, and follows global names and imports. Comments, docstrings, layout and
whatever is not reached do not count, and neither do installed libraries.
"""

import ast
import contextlib
import functools
import hashlib
import importlib.util
import os
import symtable
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[2]
_PACKAGES = ("shaping", "envs", "agents", "experiments")
_LIBRARIES = [*(_ROOT / name for name in _PACKAGES), Path(sysconfig.get_path("stdlib")).resolve()]
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_LARGEST_FILE = 2**28  # a larger file is compared by its size alone
_WHOLE = "*"


def digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()


def file_digest(path: str) -> str | None:
    """Return None if ``path`` is not a readable file."""
    with contextlib.suppress(OSError, ValueError):
        if os.path.isfile(path):
            size = os.path.getsize(path)
            return digest(Path(path).read_bytes()) if size <= _LARGEST_FILE else str(size)
    return None


class ReachedCode:
    """Collects the definitions that ``follow`` reaches.

    Attributes:
        digests: The digest of each, by ``module:name``.
        sources: The files that hold those definitions.
        texts: The string constants in them, each with the folders of the modules that hold it.
    """

    def __init__(self) -> None:
        self.digests: dict[str, str] = {}
        self.sources: set[str] = set()
        self.texts: dict[str, set[str]] = {}
        self._seen: set[tuple[str, str]] = set()

    def follow(self, module: str, name: str) -> None:
        if (module, name) in self._seen or not (file := _source(module)):
            return
        self._seen.add((module, name))
        statements = _statements(Path(file).read_bytes())
        self.sources.add(file)
        if name == _WHOLE:
            for each in {each for _, names in statements for each in names} - {_WHOLE}:
                self.follow(module, each)
            return
        if file.endswith("__init__.py") and not any(name in names for _, names in statements):
            self.follow(f"{module}.{name}", _WHOLE)
        parts = []
        for statement, names in statements:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                for alias, origin, attribute in imports(statement, module, file):
                    if attribute and alias in (name, _WHOLE):
                        self.follow(origin, name if alias == _WHOLE else attribute)
                    if alias == name:
                        parts.append(f"{origin}:{attribute}")
            elif name in names:
                parts.append(ast.unparse(statement))
                self._follow_from(statement, module, file)
        if parts:
            self.digests[f"{module}:{name}"] = digest("\n".join(parts).encode(errors="replace"))

    def _follow_from(self, statement: ast.stmt, module: str, file: str) -> None:
        nodes = list(ast.walk(statement))
        around = [node for node, _ in _statements(Path(file).read_bytes())]
        used = set(_globals(symtable.symtable(ast.unparse(statement), file, "exec")))
        modules: dict[str, str] = {}
        for node in around + nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias, origin, attribute in imports(node, module, file):
                    if not attribute or _source(f"{origin}.{attribute}"):
                        modules[alias] = f"{origin}.{attribute}".rstrip(".")
                    elif node in nodes:
                        self.follow(origin, attribute)
        for name in used - modules.keys():
            self.follow(module, name)
        inner = {id(node.value) for node in nodes if isinstance(node, ast.Attribute)}
        for node in nodes:
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                self.texts.setdefault(node.value, set()).add(os.path.dirname(file))
            elif isinstance(node, ast.Attribute | ast.Name) and id(node) not in inner:
                first, *rest = ast.unparse(node).split(".")
                if owner := modules.get(first):
                    while rest and _source(f"{owner}.{rest[0]}"):
                        owner += f".{rest.pop(0)}"
                    self.follow(owner, rest[0] if rest else _WHOLE)


def module_file(module: str) -> Path | None:
    """Return the file of a module if it is the user's own, without importing anything."""
    top, *rest = module.split(".")
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return None
    if not spec or top in sys.stdlib_module_names:
        return None
    files = [Path(spec.origin)] if spec.origin and not rest else []
    merged = [Path.cwd() / top] if top in _PACKAGES else []  # the user may have an `envs` too
    for folder in [*(spec.submodule_search_locations or ()), *merged] if rest else ():
        files += [Path(folder, *rest, "__init__.py"), Path(folder, *rest).with_suffix(".py")]
    return next((file for file in files if os.path.isfile(file) and _is_the_users(file)), None)


def _is_the_users(file: Path) -> bool:
    path = file.resolve()
    installed = {"site-packages", "dist-packages"} & {*path.parts}
    return not (installed or any(map(path.is_relative_to, _LIBRARIES)))


def _source(module: str) -> str | None:
    file = module_file(module)
    return str(file) if file and file.suffix == ".py" else None


@functools.lru_cache(64)
def _statements(source: bytes) -> list[tuple[ast.stmt, set[str]]]:
    """Return a module's statements, each with the global names that it sets or changes."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # importing it will report the error
        return []
    for node in ast.walk(tree):
        if isinstance(node, _DEFINITIONS):
            node.body = [part for part in node.body if not _is_cosmetic(part)] or [ast.Pass()]
    body = [s for s in tree.body if not (isinstance(s, ast.If) and "__name__" in _roots(s.test))]
    nested = [part for s in body if not isinstance(s, _DEFINITIONS) for part in ast.walk(s)]
    importing = [part for part in nested if isinstance(part, ast.Import | ast.ImportFrom)]
    imported = {(a.asname or a.name).partition(".")[0] for s in importing for a in s.names}
    found: list[tuple[ast.stmt, set[str]]] = [
        (s, {a.asname or a.name for a in s.names} if isinstance(s, ast.ImportFrom) else set())
        for s in importing
    ]
    return found + [(s, set(_changed(s, imported))) for s in body if s not in importing]


def _is_cosmetic(statement: ast.stmt) -> bool:
    docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return docstring or (isinstance(statement, ast.FunctionDef) and statement.name == "render")


def _changed(node: ast.AST, imported: set[str]) -> Iterator[str]:
    """Yield the global names that a statement binds, or whose values it changes in place."""
    if isinstance(node, _DEFINITIONS):
        yield node.name
        yield from (
            n for part in ast.walk(node) if isinstance(part, ast.Global) for n in part.names
        )
    elif isinstance(getattr(node, "ctx", None), ast.Store):
        yield from _roots(node)
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        if isinstance(node.value.func, ast.Attribute):  # as in TABLE.update(...)
            yield from _roots(node.value.func) - imported
    elif not isinstance(node, ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _changed(child, imported)


def _roots(node: ast.AST) -> set[str]:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def _globals(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced())
    for child in table.get_children():
        yield from _globals(child)


def imports(
    statement: ast.Import | ast.ImportFrom, module: str, file: str
) -> Iterator[tuple[str, str, str]]:
    """Yield each name that an import binds, with its module and its attribute, if any."""
    for alias in statement.names:
        if isinstance(statement, ast.Import):
            top = alias.name.partition(".")[0]
            yield alias.asname or top, alias.name if alias.asname else top, ""
            continue
        package = module if file.endswith("__init__.py") else module.rpartition(".")[0]
        with contextlib.suppress(ImportError):
            relative = "." * statement.level + (statement.module or "")
            origin = importlib.util.resolve_name(relative, package)
            yield alias.asname or alias.name, origin, alias.name
