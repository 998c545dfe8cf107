"""Checks the arguments of a call to podloom. The runtime would abort on a wrong type."""

from collections.abc import Iterable, Mapping
from enum import Enum
from typing import TypeVar

from .quantity import Quantity

T = TypeVar("T")
Amount = str | Quantity


def instance(value: object, kind: type[T], name: str) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"`{name}` must be of type {kind.__name__}, and is {value!r}")
    return value


def amount(value: object, name: str) -> str:
    return str(value) if isinstance(value, Quantity) else instance(value, str, name)


def integer(value: object, bits: int, name: str) -> int:
    number = instance(value, int, name)
    if not -(1 << bits - 1) <= number < 1 << bits - 1:
        raise ValueError(f"`{name}` must fit {bits} bits, and is {number}")
    return number


def items(value: Iterable[T], name: str) -> Iterable[T]:
    # A string can be iterated too, and would pass as a list of its letters.
    if isinstance(value, str):
        raise TypeError(f"`{name}` must be a list, and is {value!r}")
    return value


def pairs(value: Mapping[str, str], name: str) -> list[tuple[str, str]]:
    return [(instance(key, str, name), instance(item, str, name)) for key, item in value.items()]


def choice(value: str, kind: type[Enum], name: str) -> Enum:
    cases = {case.name.lower().replace("_", "-"): case for case in kind}
    if value not in cases:
        raise ValueError(f"`{name}` must be one of {', '.join(cases)}, and is {value!r}")
    return cases[value]
