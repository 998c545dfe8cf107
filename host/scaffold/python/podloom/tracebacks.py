"""Makes an exception show the author's own files and lines."""

# `traceback` imports these only when it needs them, and by then there are no files.
import ast  # noqa: F401
import linecache
import sys
import traceback
import unicodedata  # noqa: F401
from types import TracebackType

from .places import PROJECT, SDK, is_own


def show(kind: type[BaseException], error: BaseException, frames: TracebackType | None) -> None:
    report = traceback.TracebackException(kind, error, frames)
    hidden = (SDK, "/bundled/")
    own = [frame for frame in report.stack if not frame.filename.startswith(hidden)]
    report.stack[:] = own or report.stack
    text = "".join(report.format()).replace(f'File "{PROJECT}', 'File "')
    print(text, end="", file=sys.stderr, flush=True)


def install() -> None:
    """Call it while the component is built, when the project's sources can still be read."""
    for module in list(sys.modules.values()):
        name = getattr(module, "__file__", None) or ""
        if is_own(name):
            lines = linecache.getlines(name)
            # With no time of its own, the entry is never checked against the file.
            linecache.cache[name] = (0, None, lines, name)
    sys.excepthook = show
