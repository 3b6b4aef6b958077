"""Noting what a method imports and reads, in the process that was made for it."""

import os
import re
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, wraps
from pathlib import Path
from types import FrameType
from typing import Any, Literal
from unittest.mock import patch

from clbench.discovery.code import MethodFile
from clbench.discovery.groups import is_built_in
from clbench.discovery.inputs import ABSENT, content_hash, file_name, module_file, variable_hash
from clbench.support.errors import InputError
from clbench.support.files import cache_dir

_Owner = Literal["method", "library", "python", "import", "harness"]
_PACKAGE = Path(__file__).parents[1]
_PYTHON = Path(sysconfig.get_path("stdlib"))
# They say where and how a run is carried out, and the command that plans it does not have them.
_OF_THE_WORKER = re.compile(
    r"\w+_NUM_THREADS|(SLURM|SRUN|SUBMITIT)\w*|CUDA_VISIBLE_DEVICES|HF_HUB_OFFLINE|PYTHONHASHSEED"
    r"|TOKENIZERS_PARALLELISM"
)
_EVENTS = frozenset({"open", "exec", "os.listdir", "os.scandir", "os.rename", "sqlite3.connect"})
# Through these, a variable is still read by whoever called them.
_PLAIN_ACCESS = ("os", "posixpath", "collections.abc", "_collections_abc")
# They are the method's own even if it is installed among the libraries.
_method_files: set[Path] = set()


class Observer:
    def __init__(self, source: MethodFile) -> None:
        self._root, self._search_path, self._environment = source.root, list(sys.path), dict(os.environ)
        self._code: set[Path] = set()
        with suppress(SyntaxError, OSError):
            self._code = set(source.read())
        _method_files.update(self._code)
        _owner.cache_clear()
        # Names and hashes that an interrupted attempt had noted.
        self.earlier: dict[str, str] = {}
        self._variables: set[str] = set()
        # By absolute path: the path as it was given, and its hash when it was first read.
        self._read: dict[Path, tuple[Path, str]] = {}
        self._written: set[Path] = set()
        # Those that were opened for reading before any writing, and not merely looked at.
        self._opened: set[Path] = set()
        self._is_on, self._own_work = False, threading.local()

    @contextmanager
    def observing(self) -> Iterator[None]:
        """Python announces what it opens. It does not announce variables, or a look at a file's status."""
        sys.addaudithook(self._hear)
        environment = type(os.environ)
        targets = [
            (environment, "__getitem__", self._note_variable, 1),
            (environment, "__iter__", _refuse_all_variables, 0),
            (os, "stat", self._note_status, 0),
            # Arrow and Polars do no more than this in Python before they open a file.
            (os.path, "expanduser", self._note_status, 0),
        ]
        # safetensors opens its files in compiled code.
        loaded = [sys.modules[name] for name in ("safetensors", "safetensors.torch") if name in sys.modules]
        targets += [(module, "safe_open", self._note_status, 0) for module in loaded]
        with ExitStack() as patches:
            for owner, name, note, place in targets:
                patches.enter_context(
                    patch.object(owner, name, self._noting(getattr(owner, name), note, place))
                )
            self._is_on = True
            try:
                yield
            finally:
                self._is_on = False

    def inputs(self) -> dict[str, str]:
        """Without the run's own outputs and temporary files."""
        found = {
            f"variable:{name}": variable_hash(name, self._environment.get(name)) for name in self._variables
        }
        outputs = self._written | {path.parent for path in self._written}
        modules = {
            vars(one).get("__file__"): name
            for name, one in list(sys.modules.items())
            if hasattr(one, "__dict__")
        }
        for path, (given, then) in list(self._read.items()):
            now = content_hash(path)
            if path in self._opened and path in self._written and then != ABSENT:
                # Such as a configuration that is saved back. Only a later change is the user's.
                then = now
            elif path in outputs or (path not in self._opened and now != then):
                continue
            if then != ABSENT and now == ABSENT:
                continue
            module = modules.get(str(given))
            is_on_the_path = module and module_file(module, self._search_path) == path
            found[f"module:{module}" if is_on_the_path else file_name(given, self._root)] = then
        return dict(sorted((found | self.earlier).items()))

    def _noting(self, function: Any, note: Callable[[Any, FrameType], None], place: int) -> Any:
        @wraps(function)
        def noted(*arguments: Any, **options: Any) -> Any:
            if arguments[place:]:
                self._quietly(note, arguments[place], sys._getframe(1))
            return function(*arguments, **options)

        return noted

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS and self._is_on:
            self._quietly(self._note_event, event, arguments, sys._getframe().f_back)

    def _quietly(self, note: Callable[..., None], *arguments: Any) -> None:
        """Hashing a file reads it too."""
        if not vars(self._own_work):
            self._own_work.is_under_way = True
            try:
                note(*arguments)
            finally:
                del self._own_work.is_under_way

    def _note_event(self, event: str, arguments: tuple[Any, ...], frame: FrameType | None) -> None:
        if event == "exec":
            if (
                _owner(name := getattr(arguments[0], "co_filename", "<code>")) == "method"
                and Path(name).is_file()
            ):
                self._note_opening(Path(name), _caller(frame, "import") or "library")
        elif (path := _path(arguments[event == "os.rename"])) is None:
            return
        else:
            flags = arguments[2] if event == "open" else os.O_WRONLY if event == "os.rename" else os.O_RDONLY
            if not flags & (os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_CREAT):
                self._note_opening(path, _caller(frame))
            if flags & (os.O_WRONLY | os.O_RDWR):
                self._written.add(_absolute(path))

    def _note_opening(self, given: Path, caller: _Owner | None) -> None:
        if caller and (path := _absolute(given)) not in self._written:
            self._opened.add(path)
            self._note_file(given, caller)

    def _note_status(self, given: Any, frame: FrameType) -> None:
        """Whether a file exists can decide a run, and a library may then read it unannounced."""
        if (caller := _caller(frame)) and (path := _path(given)) and not path.is_dir():
            self._note_file(path, caller)

    def _note_variable(self, name: Any, frame: FrameType) -> None:
        is_given = isinstance(name, str) and os.environ.get(name) == self._environment.get(name)
        if is_given and _asks_itself(frame) and not _OF_THE_WORKER.fullmatch(name):
            self._variables.add(name)

    def _note_file(self, given: Path, caller: _Owner | None) -> None:
        if not caller or (path := _absolute(given)) in self._read or path in self._code:
            return
        places: list[Path | str] = [
            cache_dir(),
            "/proc",
            "/sys",
            "/dev",
            *(_places_of_libraries() if caller == "library" else ()),
        ]
        if _owner(str(path)) == "method" and not any(map(path.is_relative_to, places)):
            self._read[path] = given, content_hash(path)


def _refuse_all_variables(_: Any, frame: FrameType) -> None:
    if _asks_itself(frame):
        raise InputError(
            "it goes through the whole environment, so that any variable would outdate its runs. Read each "
            'one by name, as in os.environ.get("NAME"). A subprocess inherits what you set in os.environ.'
        )


def _asks_itself(frame: FrameType | None) -> bool:
    """Libraries read many variables that decide nothing, such as the terminal's width."""
    while frame and frame.f_globals.get("__name__") in _PLAIN_ACCESS:
        frame = frame.f_back
    return frame is not None and _owner(frame.f_code.co_filename) == "method"


def _path(given: Any) -> Path | None:
    """None for a file descriptor."""
    return Path(os.fsdecode(given)) if isinstance(given, str | bytes | os.PathLike) else None


def _absolute(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


def _caller(frame: FrameType | None, *through: _Owner) -> _Owner | None:
    """Whether the method's own code reads, or a library on its behalf. None if neither does."""
    caller: _Owner = "method"
    while frame:
        owner = _owner(frame.f_code.co_filename)
        if owner == "method":
            return caller
        if owner not in ("library", "python", *through):
            return None
        caller, frame = owner if owner == "library" else caller, frame.f_back
    return None


@cache
def _owner(file: str) -> _Owner:
    path = Path(file)
    if path.is_relative_to(_PACKAGE) or is_built_in(path):
        return "harness"
    if path in _method_files:
        return "method"
    if {"site-packages", "dist-packages"}.intersection(path.parts):
        return "library"
    if file.startswith("<") or path.is_relative_to(_PYTHON):
        return "import" if re.search(r"importlib(\._|/metadata)|zipimport|linecache", file) else "python"
    return "method"


@cache
def _places_of_libraries() -> list[Path]:
    """Their settings, downloads and compiled kernels."""
    named = [
        os.environ.get(name) for name in ("HF_HOME", "HF_HUB_CACHE", "TORCH_HOME", "TORCHINDUCTOR_CACHE_DIR")
    ]
    hidden = [Path.home() / name for name in (".cache", ".config", ".local", ".netrc", ".triton", "Library")]
    return [*map(Path, filter(None, ["/etc", "/usr/lib", "/usr/share", "/lib", *named])), *hidden]
