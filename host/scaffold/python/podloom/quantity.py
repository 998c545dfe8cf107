"""Exact resource quantities."""

import functools
import re

MAX_MILLIS = (2**63 - 1) * 1000
MAX_DIGITS = 35
BINARY = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]
DECIMAL = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]
FORM = re.compile(r"([+-]?)(?=\.?\d)(\d*)\.?(\d*)(?:([KMGTPE]i|[numkMGTPE]?)|[eE]([+-]?\d+))", re.A)


def divide_up(amount: int, divisor: int) -> int:
    return -(-amount // divisor)


def parse(text: str) -> tuple[int, bool]:
    """The thousandths, and whether the unit is a binary one."""
    form = FORM.fullmatch(text)
    if form is None or not -(2**15) <= int(form[5] or 0) < 2**15:
        raise ValueError(f"`{text}` is not a quantity such as 2, 500m, 256Mi or 1G")
    sign, whole, fraction, unit, exponent = form.groups()
    fraction = fraction.rstrip("0")
    digits = whole.lstrip("0") + fraction
    if len(digits) > MAX_DIGITS:
        raise ValueError(f"`{text}` has more than {MAX_DIGITS} digits")
    if sign == "-" and digits:
        raise ValueError(f"`{text}` is negative")
    kibis = BINARY.index(unit) if unit in BINARY else 0
    tens = 3 * DECIMAL.index(unit) - 9 if unit in DECIMAL else int(exponent or 0)
    tens = max(-99, min(99, tens + 3 - len(fraction)))
    amount = int(digits or 0) * 1024**kibis * 10 ** max(tens, 0)
    return divide_up(amount, 10 ** max(-tens, 0)), kibis > 0


def count(value: int, least: int) -> int:
    if not isinstance(value, int) or value < least:
        raise ValueError(f"this takes a whole number of at least {least}, and was given {value!r}")
    return value


@functools.total_ordering
class Quantity:
    """A Kubernetes resource amount, such as `Quantity("500m")`, `Quantity("1Gi")` or `Quantity(2)`.

    It holds whole thousandths, rounded up, as the API server stores it, and is never negative. It
    compares by value, and `str` gives the form that the API server stores.
    """

    __slots__ = ("_binary", "_millis")

    def __init__(self, amount: "str | float | Quantity" = 0) -> None:
        millis, self._binary = parse(str(amount).strip())
        self._millis = min(millis, MAX_MILLIS)

    def _with(self, millis: int) -> "Quantity":
        changed = object.__new__(Quantity)
        changed._millis, changed._binary = max(0, min(millis, MAX_MILLIS)), self._binary
        return changed

    @property
    def millis(self) -> int:
        """The amount in thousandths: millicores, or thousandths of a byte."""
        return self._millis

    def __add__(self, other: "Quantity") -> "Quantity":
        return (self or other)._with(self.millis + other.millis)

    def __sub__(self, other: "Quantity") -> "Quantity":
        """The difference, or zero if `other` is the greater."""
        return self._with(self.millis - other.millis)

    def __mul__(self, times: int) -> "Quantity":
        return self._with(self.millis * count(times, 0))

    __rmul__ = __mul__

    def __truediv__(self, parts: int) -> "Quantity":
        """One of so many parts, rounded up to a thousandth."""
        return self._with(divide_up(self.millis, count(parts, 1)))

    def plus_percent(self, percent: int) -> "Quantity":
        """The amount with `percent` on top, rounded up to a thousandth."""
        return self._with(divide_up(self.millis * (100 + count(percent, 0)), 100))

    def ceil(self) -> "Quantity":
        """Rounded up to a whole unit, as bytes should be."""
        return self._with(divide_up(self.millis, 1000) * 1000)

    def round_up_to(self, step: "Quantity") -> "Quantity":
        """Rounded up to a multiple of `step`, in units like its. A step of zero changes nothing."""
        return step._with(divide_up(self.millis, step.millis) * step.millis) if step else self

    def __bool__(self) -> bool:
        return self.millis != 0

    def __eq__(self, other: object) -> bool:
        return self.millis == other.millis if isinstance(other, Quantity) else NotImplemented

    def __lt__(self, other: "Quantity") -> bool:
        return self.millis < other.millis if isinstance(other, Quantity) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.millis)

    def __str__(self) -> str:
        amount, thousandths = divmod(self.millis, 1000)
        if thousandths:
            return f"{self.millis}m"
        step, units = (1024, BINARY) if self._binary and amount >= 1024 else (1000, DECIMAL[3:])
        while amount and len(units) > 1 and amount % step == 0:
            amount, units = amount // step, units[1:]
        return f"{amount}{units[0]}"

    def __repr__(self) -> str:
        return f'Quantity("{self}")'
