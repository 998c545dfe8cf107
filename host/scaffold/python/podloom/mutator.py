"""The class that a plugin extends."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, dataclass_transform

from .api import Handle
from .settings import setting


@dataclass(frozen=True)
class Identity:
    name: str
    version: str
    summary: str
    grants: list[str]


@dataclass_transform(kw_only_default=True, field_specifiers=(setting, field))
class Mutator:
    """A plugin. Its fields are its settings, and the first line of its docstring is its summary.

    `grants` lists every grant that its edits need. Each edit method names its own.
    """

    _identity: ClassVar[Identity]

    def __init_subclass__(cls, *, name: str, grants: Sequence[str], version: str = "0.1.0") -> None:
        if isinstance(grants, str):
            raise TypeError(f"`grants` must be a list, such as [{grants!r}]")
        summary = (cls.__doc__ or "").strip().partition("\n")[0]
        cls._identity = Identity(str(name), str(version), summary, [str(one) for one in grants])
        dataclass(kw_only=True)(cls)

    def validate(self) -> None:
        """Checks the settings when a policy loads, beyond what their types say."""

    def mutate(self, handle: Handle, /) -> None:
        """Makes the edits. A second run on the result should change nothing."""
        raise NotImplementedError("a plugin must define `mutate`")
