"""A user's function as a setting: found by name, and known by all that decides what it does."""

import ast
import copyreg
import dis
import hashlib
import importlib
import inspect
import json
import site
import sys
import sysconfig
import textwrap
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial, reduce
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from lib.errors import UserError

LIBRARIES = [str(Path(__file__).parent), sysconfig.get_path("stdlib"), site.getusersitepackages()]
LIBRARIES += [folder for folder in site.getsitepackages() if "packages" in folder]
CLASS_MAKERS = ("collections", "dataclasses", "enum", "typing")  # each release adds other methods

_given: dict[str, Callable[..., Any]] = {}  # this process's functions, by digest
_imported: dict[str, bytes] = {}  # the text that each of the user's modules was run from


@dataclass(frozen=True)
class UserFunction:
    """What a record holds of a function. The source is there to be read, and is never run."""

    name: str = field(compare=False)
    module: str = field(compare=False)
    source: str = field(compare=False)
    digest: str

    @classmethod
    def of(cls, given: str | Callable[..., Any]) -> "UserFunction":
        """From a function, or from "module:function"."""
        function = _find(given) if isinstance(given, str) else given
        inner = _innermost(function)
        module, name = inner.__module__, getattr(inner, "__name__", type(inner).__name__)
        if isinstance(given, str):
            module, _, name = given.partition(":")
        digest = _digest(function)
        _given[digest] = function
        source = _source(inner.__code__) if isinstance(inner, FunctionType) else ""
        return cls(name.strip("<>"), module, source, digest)

    def __str__(self) -> str:
        return self.name

    def function(self) -> Callable[..., Any]:
        """The function itself, if it still is what it was when its key was made."""
        try:
            function = _given.get(self.digest) or _find(f"{self.module}:{self.name}")
        except UserError as error:
            origin = f"the module {self.module}, which can't supply it from this folder"
            origin = "a notebook or a script" if self.module == "__main__" else origin
            raise UserError(
                f"The function {self.name} came from {origin}, and a record's copy of its source "
                "is never run. Define or import it again in Python, and go on from there."
            ) from error
        if _digest(function) != self.digest:
            raise UserError(
                f"The function {self.name}, or a value that it uses, has changed since it was "
                "given as a setting. Give it again; it must not itself change what it reads."
            )
        return function


def resolve(setting: str, given: Any, built_in: Collection[str], takes: tuple[str, ...]) -> Any:
    """One of the `built_in` names as it is, or else a function that `takes` these arguments."""
    if isinstance(given, UserFunction):
        given = given.function()
    elif isinstance(given, str) and ":" in given:
        given = _find(given)
    if not callable(given):
        if isinstance(given, str) and given in built_in:
            return given
        raise UserError(
            f"There is no {setting} {given!r}. Give {', '.join(built_in)}, module:function, or in "
            "Python a function."
        )
    try:
        inspect.signature(given).bind(*takes)
    except TypeError as error:
        raise UserError(f"A {setting} must take ({', '.join(takes)}): {error}.") from error
    return given


def _find(reference: str) -> Callable[..., Any]:
    """Import "module:function", from the working directory too, as its file is now."""
    name, _, path = reference.partition(":")
    if "" not in sys.path:
        sys.path.append("")
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(name)
        if _is_users(file := getattr(module, "__file__", None)) and name != "__main__":
            text = Path(str(file)).read_bytes()
            if _imported.setdefault(str(file), text) != text:
                # `reload` would trust cached bytecode, which misses an edit within the same second.
                exec(compile(text, str(file), "exec"), vars(module))
                _imported[str(file)] = text
        function = reduce(getattr, path.split("."), module)
    except Exception as error:  # the user's module may raise anything
        raise UserError(
            f"Can't import {reference!r}: {type(error).__name__}: {error}. Write module:function, "
            "for a module that is installed or a file module.py in the working directory."
        ) from error
    if not callable(function):
        raise UserError(f"{reference!r} is not a function.")
    return function


def _innermost(function: Any) -> Any:
    """Without partial application, a bound object or decorators."""
    while isinstance(function, partial):
        function = function.func
    return inspect.unwrap(getattr(function, "__func__", function))


def _is_users(file: str | None) -> bool:
    """Whether code is the user's own, and not that of an installed package."""
    return bool(file) and not (
        str(file).startswith("<frozen") or any(map(Path(str(file)).is_relative_to, LIBRARIES))
    )


def _digest(function: Any) -> str:
    """A hash of the function's source, and of every value and helper that it can reach.

    Installed packages count by name. Nothing in it depends on where a file is, or on bytecode,
    which differs between versions of Python.
    """
    own = getattr(_innermost(function), "__code__", None)
    around: list[int] = []

    def describe(value: Any, names: tuple[str, ...] = ()) -> Any:
        if value is None or type(value) in (bool, int, float, complex, str, type(...)):
            return repr(value)
        if id(value) in around:
            return ["again", around.index(id(value))]
        around.append(id(value))
        described = contents(value, names)
        around.pop()
        return described

    def contents(value: Any, names: tuple[str, ...]) -> Any:
        kind = type(value)
        if kind in (bytes, bytearray):
            return hashlib.sha256(value).hexdigest()
        if kind in (tuple, list, dict):
            return [kind.__name__, *map(describe, value.items() if kind is dict else value)]
        if kind in (set, frozenset):
            return sorted(json.dumps(describe(item)) for item in value)
        if isinstance(value, ModuleType):  # of the user's module, the names that are used
            mine = _is_users(getattr(value, "__file__", None) or _folder(value))
            used = sorted(vars(value).keys() & set(names)) if mine else []
            return [value.__name__, {name: describe(vars(value)[name], names) for name in used}]
        if isinstance(value, FunctionType):
            return function_of(value)
        if isinstance(value, type):
            module = sys.modules.get(value.__module__)
            if value.__module__ != "__main__" and not _is_users(getattr(module, "__file__", None)):
                return f"{value.__module__}.{value.__qualname__}"
            members = {k: v for k, v in vars(value).items() if _is_written(k, v)}
            return describe([value.__bases__, members])
        if isinstance(value, property):
            return describe(value.fget)
        if hasattr(kind, "data_ptr"):  # a tensor, which pickles with its address
            return describe([str(value.dtype), value.detach().cpu().tolist()])
        if hasattr(value, "__wrapped__"):
            return describe([kind, value.__wrapped__])
        reducer = copyreg.dispatch_table.get(kind)  # what pickle would keep of any other object
        parts = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(parts, str):
            return parts
        return describe([list(part) if isinstance(part, Iterator) else part for part in parts])

    def function_of(value: FunctionType) -> Any:
        code, scope = value.__code__, value.__globals__
        cells = zip(code.co_freevars, value.__closure__ or (), strict=True)
        used = {name: cell.cell_contents for name, cell in cells}
        if not (_is_users(code.co_filename) or (own and code.co_filename == own.co_filename)):
            return [f"{value.__module__}.{code.co_qualname}", describe(used)]
        _check_unedited(value)
        steps = [step for part in _nested(code) for step in dis.get_instructions(part)]
        # A list that is only appended to, to watch the function work, decides nothing.
        places = {"LOAD_GLOBAL": scope, "LOAD_NAME": scope, "LOAD_DEREF": used}
        used = {
            step.argval: places[step.opname][step.argval]
            for step, following in pairwise(steps)
            if step.opname in places and step.argval in places[step.opname]
            if following.argval != "append"
        }
        for name in (step.argval for step in steps if step.opname == "IMPORT_NAME"):
            spec = find_spec(name.partition(".")[0] or scope["__package__"])
            if spec and spec.has_location and _is_users(spec.origin):
                used[name] = importlib.import_module(name or spec.name)
        names = tuple(name for part in _nested(code) for name in part.co_names)
        parts = [_source(code), describe([value.__defaults__, value.__kwdefaults__, vars(value)])]
        for name in sorted(used):
            try:
                parts.append([name, describe(used[name], names)])
            except (TypeError, ValueError, RuntimeError) as error:
                raise UserError(
                    f"The function {value.__name__} uses {name!r}, which can't go into a record's "
                    f"key ({error}). Make it inside the function instead."
                ) from error
        return parts

    try:
        return hashlib.sha256(json.dumps(describe(function)).encode()).hexdigest()[:16]
    except (TypeError, ValueError, RuntimeError) as error:
        raise UserError(
            f"The function holds a value that can't go into a record's key ({error}). Make that "
            "value inside the function instead."
        ) from error


def _folder(module: ModuleType) -> str | None:
    """Where a package without an __init__.py is."""
    return next(iter(vars(module).get("__path__", ())), None)


def _is_written(name: str, member: Any) -> bool:
    """Whether a member of a class was typed by its author, and not made by Python."""
    if isinstance(inner := inspect.unwrap(member), FunctionType):
        made = inner.__code__.co_filename == "<string>" or inner.__module__ in CLASS_MAKERS
        return not made and not name.startswith("__annotate")
    return not name.startswith(("__", "_abc")) and not inspect.ismemberdescriptor(member)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _source(code: CodeType) -> str:
    try:
        if code.co_name != "<lambda>":
            return textwrap.dedent(inspect.getsource(code))
        text = "".join(inspect.findsource(code)[0])
    except OSError as error:
        raise UserError(
            f"Python has no source for the function {code.co_name}, and its key needs it. Define "
            "it in a notebook cell or in a file."
        ) from error
    # A line may hold several lambdas: this is the smallest whose body has all of the code.
    spans = [((a, b), (c, d)) for a, c, b, d in code.co_positions() if b or d]
    candidates = [
        ast.get_source_segment(text, node) or ""
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno
        if all((node.body.lineno, node.body.col_offset) <= start for start, _ in spans)
        and all(end <= (node.body.end_lineno, node.body.end_col_offset) for _, end in spans)
        if spans or _has_constants(node, code)  # Python 3.12 gives `lambda: 1` no position
    ]
    return min(candidates, key=len)


def _has_constants(node: ast.Lambda, code: CodeType) -> bool:
    parts = _nested(compile(ast.Expression(node), "", "eval"))
    return repr(code.co_consts) in [repr(part.co_consts) for part in parts]


def _check_unedited(function: FunctionType) -> None:
    """The source is read from the file, so the file must still say what the function does."""
    loader, code = function.__globals__.get("__loader__"), function.__code__
    if isinstance(loader, SourceFileLoader) and loader.path == code.co_filename:
        try:
            now = [*_nested(compile(Path(loader.path).read_bytes(), loader.path, "exec"))]
        except (OSError, SyntaxError):
            now = []
        if code not in now:
            raise UserError(
                f"{Path(loader.path).name} has been edited since {function.__name__} was imported "
                "from it. Import it again with importlib.reload, or restart Python."
            )
