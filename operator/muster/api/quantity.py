"""Kubernetes quantities as integers: millicores for cpu, whole units for everything else."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache

from muster.api.resource_names import unflavored

Quantity = str | int | float
Resources = dict[str, int]

MAX_AMOUNT = 2**63 - 1
_MAX_LENGTH = 64
_MAX_EXPONENT = 100
_BINARY = {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50, "Ei": 2**60}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_FORM = re.compile(
    r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))(?:([KMGTPE]i)|[eE]([+-]?[0-9]+)|([numkMGTPE]?))"
)


class QuantityError(ValueError):
    """A text that Kubernetes would not take as an amount of a resource."""


@lru_cache(maxsize=4096, typed=True)
def parse_millis(value: Quantity) -> int:
    """Return a quantity in thousandths, rounded up as the API server rounds it."""
    text = str(value).strip()
    match = _FORM.fullmatch(text) if len(text) <= _MAX_LENGTH else None
    if match is None:
        raise QuantityError(
            f"{text[:_MAX_LENGTH]!r} is not a quantity; write a number with an optional "
            "suffix, such as 2, 500m, 1.5Gi or 10G"
        )
    number, binary, exponent, decimal = match.groups()
    if binary:
        amount = Fraction(number) * _BINARY[binary]
    else:
        power = int(exponent) if exponent else _DECIMAL[decimal]
        amount = Fraction(number) * Fraction(10) ** max(-_MAX_EXPONENT, min(power, _MAX_EXPONENT))
    if amount < 0:
        raise QuantityError(f"{text!r} is negative; write zero or more")
    return min(math.ceil(amount * 1000), MAX_AMOUNT * 1000)


def from_millis(resource: str, millis: int) -> int:
    """Convert thousandths to the unit in which kube-scheduler counts this resource."""
    return millis if resource == "cpu" else -(-millis // 1000)


def parse_resources(quantities: Mapping[str, Quantity]) -> Resources:
    """Parse a resource list. A zero stays, since a `max` of zero means zero."""
    resources = {}
    for name, value in quantities.items():
        try:
            resources[name] = from_millis(name, parse_millis(value))
        except QuantityError as error:
            raise QuantityError(f"{name}: {error}") from None
    return resources


def is_in_bytes(resource: str) -> bool:
    return resource.endswith(("memory", "storage")) or "hugepages-" in resource


def format_amount(resource: str, amount: int) -> str:
    """Write an amount exactly, in the shortest usual form."""
    resource = unflavored(resource)
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    forms = [str(amount)]
    if amount and is_in_bytes(resource):
        units = _BINARY | {name: 10**power for name, power in _DECIMAL.items() if power > 0}
        forms += [f"{amount // size}{name}" for name, size in units.items() if amount % size == 0]
    return min(forms, key=len)


def format_resources(resources: Mapping[str, int]) -> dict[str, str]:
    return {name: format_amount(name, amount) for name, amount in sorted(resources.items())}
