"""Tells podloom where in the author's sources a call is, for when podloom has to stop it."""

import gc
import importlib
import sys
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

SDK = f"{Path(__file__).parent}/"
PROJECT = f"{Path(__file__).parent.parent}/"

# componentize-py makes this module during the build, and embeds a Python that has `monitoring`.
diagnostics: Any = importlib.import_module("wit_world.imports.diagnostics")
monitoring: Any = vars(sys)["monitoring"]


def is_own(file: str) -> bool:
    return file.startswith(PROJECT) and not file.startswith(SDK)


def mark(code: CodeType, line: int) -> object:
    diagnostics.at(code.co_filename.removeprefix(PROJECT), line)
    # A line reports only its first run, so a loop is not slowed.
    return monitoring.DISABLE


def mark_caller() -> None:
    """For a method that podloom may refuse."""
    frame = sys._getframe(2)
    mark(frame.f_code, frame.f_lineno)


def watch(code: CodeType) -> None:
    monitoring.set_local_events(monitoring.DEBUGGER_ID, code, monitoring.events.LINE)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            watch(constant)


def install() -> None:
    """Call it last while the component is built, since podloom cannot be called then."""
    monitoring.use_tool_id(monitoring.DEBUGGER_ID, "podloom")
    monitoring.register_callback(monitoring.DEBUGGER_ID, monitoring.events.LINE, mark)
    for found in gc.get_objects():
        if type(found) is FunctionType and is_own(found.__code__.co_filename):
            watch(found.__code__)
