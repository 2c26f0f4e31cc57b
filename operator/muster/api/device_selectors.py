"""DRA's CEL selectors, evaluated against a device in kube-scheduler's environment."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from muster.api.dra import Attribute, Capacity, Device
from muster.api.quantity import MAX_AMOUNT, Quantity, parse_millis

if TYPE_CHECKING:
    from cel_expr_python import cel

MAX_TENANT_EVALUATIONS = 256
MAX_TENANT_LENGTH = 1000
_MAX_TENANT_PATTERNS = 2000
_MAX_ANSWERS = 65536
_MAX_CAUSE = 120

_T = TypeVar("_T")


class SelectorError(ValueError):
    """An expression that cannot be compiled or evaluated."""


class _Seen(NamedTuple):
    """All of a device that an expression can tell apart."""

    driver: str
    shared: bool
    attributes: tuple[tuple[str, Attribute], ...]
    capacity: tuple[tuple[str, Capacity], ...]
    attribute_domains: frozenset[str] = frozenset()
    capacity_domains: frozenset[str] = frozenset()


class Matcher:
    """One expression and its answers so far. An untrusted one has a bound on its work."""

    def __init__(self, expression: str, trusted: bool) -> None:
        if not trusted and len(expression) > MAX_TENANT_LENGTH:
            raise SelectorError(f"it is longer than {MAX_TENANT_LENGTH:,} characters")
        self._program = _compile(_INDEXED.sub(_redirect, expression))
        tokens = [token[0] for token in _TOKEN.finditer(expression) if not token["comment"]]
        if not trusted:
            _check_cost(tokens)
        outline = " ".join('"' if _is_text(token) else token for token in tokens)
        self._trusted = trusted
        self._texts = frozenset(_text(token) for token in tokens if _is_text(token))
        self._names = self._texts.union(tokens) if _reads_by_name(outline) else None
        self._tests_domains = bool(_DOMAIN_TEST.search(outline))
        self._answers: dict[_Seen, bool | str] = {}

    def matches(self, driver: str, device: Device) -> bool:
        seen = _Seen(
            driver,
            device.allow_multiple_allocations,
            self._named(device.attributes),
            self._named(device.capacity),
        )
        if self._tests_domains:
            seen = _Seen(
                *seen[:4], _domains(driver, device.attributes), _domains(driver, device.capacity)
            )
        answer = self._answers.get(seen)
        if answer is None:
            if not self._trusted and len(self._answers) >= MAX_TENANT_EVALUATIONS:
                raise SelectorError(f"it tells more than {MAX_TENANT_EVALUATIONS} devices apart")
            if len(self._answers) >= _MAX_ANSWERS:
                self._answers.clear()
            answer = self._answers[seen] = self._evaluate(seen)
        if isinstance(answer, str):
            raise SelectorError(answer)
        return answer

    def _named(self, entries: Mapping[str, _T]) -> tuple[tuple[str, _T], ...]:
        names = self._names
        if names is None:
            return tuple(entries.items())
        return tuple([entry for entry in entries.items() if entry[0].rpartition("/")[2] in names])

    def _evaluate(self, seen: _Seen) -> bool | str:
        """Return the answer, or the cause of there being none."""
        try:
            attributes = _nest(seen.driver, seen.attribute_domains, seen.attributes, _attribute)
            capacity = _nest(seen.driver, seen.capacity_domains, seen.capacity, _capacity)
            empty: dict[str, object] = {domain: {} for domain in (*self._texts, seen.driver)}
            device = {
                "driver": seen.driver,
                "allowMultipleAllocations": seen.shared,
                "attributes": attributes,
                "capacity": capacity,
            }
            result = self._program.eval(
                data={
                    "device": device,
                    "_attributes": empty | attributes,
                    "_capacity": empty | capacity,
                }
            )
            kind = result.type().name()
            if kind == "BOOL":
                return bool(result.value())
            return _cause(result.value()) if kind == "ERROR" else "its result is not a bool"
        except (RuntimeError, ValueError) as error:
            return _cause(error)


def _domains(driver: str, names: Iterable[str]) -> frozenset[str]:
    return frozenset([name.rpartition("/")[0] or driver for name in names])


def _nest(
    driver: str,
    domains: Iterable[str],
    entries: Iterable[tuple[str, _T]],
    convert: Callable[[_T], object],
) -> dict[str, dict[str, object]]:
    nested: dict[str, dict[str, object]] = {domain: {} for domain in domains}
    for qualified, entry in entries:
        domain, _, name = qualified.rpartition("/")
        nested.setdefault(domain or driver, {})[name] = convert(entry)
    return nested


def _attribute(attribute: Attribute) -> object:
    if attribute.version is not None:
        return _semver(attribute.version)
    for value in (attribute.string, attribute.integer, attribute.boolean):
        if value is not None:
            return value
    raise ValueError("an attribute is not an int, a bool, a string or a version")


def _capacity(capacity: Capacity) -> bytes:
    return _quantity(capacity.value)


def _cause(error: object) -> str:
    line = str(error).partition("\n")[0]
    line = re.sub(r"^[A-Z_]+: (ERROR: <input>:\S+ )?| \(in container ''\)| \[[A-Z_]+\]$", "", line)
    return line if len(line) <= _MAX_CAUSE else line[: _MAX_CAUSE - 3] + "..."


# The library shows no syntax tree, so what an expression reads and costs is judged by its tokens.

_TOKEN = re.compile(
    r"""(?P<comment>//[^\n]*)
    | [bB]?[rR](?P<raw>'{3}|"{3}|'|").*?(?P=raw)
    | [bB]?(?P<quote>'{3}|"{3}|'|")(?:\\.|[^\\])*?(?P=quote)
    | `[^`]*` | \w+ | \S""",
    re.VERBOSE | re.DOTALL,
)
_MACROS = {"all", "exists", "exists_one", "map", "filter", "optMap", "optFlatMap"}
# Each can multiply the length of a text, so a chain of them grows exponentially.
_GROWERS = {"replace", "join", "format", "quote"}

# These match an outline: tokens with a space between them, and `"` for each string literal.
_MAP = r"device \. (?:attributes|capacity)"
_DOMAIN = rf'{_MAP} \[ (?:\? )?(?:"|device \. driver) \]'
_ALIAS = re.compile(rf"cel \. bind \( (\w+) , ({_DOMAIN}) ,")
_DOMAIN_TEST = re.compile(rf"\bin {_MAP}(?! \[)")
_READ_BY_NAME = re.compile(
    r"device \. (?:driver|allowMultipleAllocations)\b"
    rf'|{_DOMAIN} (?:\. (?:\? )?\w+\b(?! \()|\[ (?:\? )?" \])'
    rf'|(?:^|(?<=[(&|,?:] ))" in (?:{_DOMAIN}|{_MAP})(?! [.\[])'
)


def _is_text(token: str) -> bool:
    return token[-1] in "'\"" and token[0] not in "bB"


def _text(literal: str) -> str:
    if literal[0] in "'\"" and not re.search(r"""['"\\]""", literal[1:-1]):
        return literal[1:-1]
    return str(_compile(literal).eval().value())


_INDEXED = re.compile(
    rf"device\s*\.\s*(?P<map>attributes|capacity)(?=\s*\[) | {_TOKEN.pattern}", _TOKEN.flags
)


def _redirect(token: re.Match[str]) -> str:
    """Index a copy that has every domain in the text, since the library's maps have no default.

    The original stays for `in` and size(), to which an unknown domain is absent.
    """
    return f"_{token['map']}" if token["map"] else token[0]


def _reads_by_name(outline: str) -> bool:
    """Whether every use of the device spells out the name that it reads."""
    for alias, domain in _ALIAS.findall(outline):
        outline = outline.replace(f"( {alias} , {domain} ,", "(")
        outline = re.sub(rf"\b{alias}\b", domain, outline)
    return "device" not in _READ_BY_NAME.sub("", outline).split()


def _check_cost(tokens: list[str]) -> None:
    """Refuse what could take long, since the library has no cost limit and cannot be stopped."""
    calls = [(at, name.strip("`")) for at, name in enumerate(tokens[:-1]) if tokens[at + 1] == "("]
    names = [name for _, name in calls]
    macros = sum(name in _MACROS for name in names)
    growers = sum(name in _GROWERS for name in names)
    if macros > 1:
        raise SelectorError("it has more than one comprehension macro")
    if names.count("bind") > 1:
        raise SelectorError("it has more than one cel.bind")
    if macros + growers > 1:
        raise SelectorError("it has more than one of replace, join, format, quote and the macros")
    if macros + growers and {"matches", "split"}.intersection(names):
        raise SelectorError("it has matches or split beside a macro or a call that grows text")
    if macros + growers and "bind" in names and "+" in tokens:
        raise SelectorError("it has cel.bind and + beside a macro or a call that grows text")
    size = 0
    for at, name in calls:
        if name == "matches":
            if not _is_text(tokens[at + 2]) or tokens[at + 3] != ")":
                raise SelectorError("it has a pattern that is not written as .matches('literal')")
            size += _pattern_size(_text(tokens[at + 2]))
    if size > _MAX_TENANT_PATTERNS:
        raise SelectorError("its regular expressions are too large")


def _pattern_size(pattern: str) -> int:
    """Roughly bound a compiled pattern: RE2 unrolls counted repeats and Unicode classes."""
    repeats = re.findall(r"(\)?)\{(?:\d+,)?(\d+),?\}", pattern)
    nested = math.prod(int(count) or 1 for group, count in repeats if group)
    plain = max((int(count) or 1 for group, count in repeats if not group), default=1)
    return (len(pattern) + 1000 * pattern.lower().count("\\p")) * nested * plain


# The library takes no opaque values from Python. So a quantity or a version is bytes, which no
# attribute can be, in a canonical form that makes == right.

_NUMBER = r"(?:0|[1-9][0-9]*)"
_LABEL = rf"(?:{_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_SEMVER = re.compile(
    rf"({_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-{_LABEL}(?:\.{_LABEL})*)?)"
    r"(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?"
)


def _quantity(text: Quantity) -> bytes:
    return b"q%d" % parse_millis(text)


def _semver(text: str, normalize: bool = False) -> bytes:
    if normalize:
        parts = [re.sub(r"^0+(?=[0-9])", "", part) for part in text.removeprefix("v").split(".", 2)]
        text = ".".join([*parts, "0", "0"][:3])
    match = _SEMVER.fullmatch(text)
    if match is None:
        raise ValueError(f"{text[:64]!r} is not a semantic version")
    return b"v" + match[1].encode()


def _parses(parse: Callable[..., bytes], *arguments: object) -> bool:
    try:
        parse(*arguments)
    except ValueError:
        return False
    return True


def _millis(value: bytes) -> int:
    if value[:1] != b"q":
        raise ValueError("a quantity was expected")
    return int(value[1:])


def _is_integer(value: bytes) -> bool:
    whole, rest = divmod(_millis(value), 1000)
    return not rest and abs(whole) <= MAX_AMOUNT


def _as_integer(value: bytes) -> int:
    if not _is_integer(value):
        raise ValueError("the quantity is not an integer")
    return _millis(value) // 1000


def _add(sign: int, value: bytes, other: bytes | int) -> bytes:
    millis = other * 1000 if isinstance(other, int) else _millis(other)
    return b"q%d" % (_millis(value) + sign * millis)


def _precedence(value: bytes) -> tuple[Any, ...]:
    if value[:1] != b"v":
        raise ValueError("a version was expected")
    release, _, early = value[1:].decode().partition("-")
    labels = [(0, int(label)) if label.isdigit() else (1, label) for label in early.split(".")]
    return (*map(int, release.split(".")), not early, labels)


def _compare(left: bytes, right: bytes) -> int:
    rank: Callable[[bytes], Any] = _millis if left[:1] == b"q" else _precedence
    first, second = rank(left), rank(right)
    return int(first > second) - int(first < second)


@cache
def _environment() -> "cel.Env":
    # Imported here, so that only a process that meets a selector loads the library.
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings

    kind = cel.Type
    text, flag, whole, value = kind.STRING, kind.BOOL, kind.INT, kind.BYTES
    # Name, result, parameters and implementation. A leading dot marks a method.
    table: list[tuple[str, cel.Type, list[cel.Type], Callable[..., object]]] = [
        ("quantity", value, [text], _quantity),
        ("isQuantity", flag, [text], partial(_parses, _quantity)),
        ("semver", value, [text], _semver),
        ("semver", value, [text, flag], _semver),
        ("isSemver", flag, [text], partial(_parses, _semver)),
        ("isSemver", flag, [text, flag], partial(_parses, _semver)),
        (".compareTo", whole, [value, value], _compare),
        (".isGreaterThan", flag, [value, value], lambda left, right: _compare(left, right) > 0),
        (".isLessThan", flag, [value, value], lambda left, right: _compare(left, right) < 0),
        (".major", whole, [value], lambda version: _precedence(version)[0]),
        (".minor", whole, [value], lambda version: _precedence(version)[1]),
        (".patch", whole, [value], lambda version: _precedence(version)[2]),
        (".isInteger", flag, [value], _is_integer),
        (".asInteger", whole, [value], _as_integer),
        (".asApproximateFloat", kind.DOUBLE, [value], lambda amount: _millis(amount) / 1000),
        (".add", value, [value, value], partial(_add, 1)),
        (".add", value, [value, whole], partial(_add, 1)),
        (".sub", value, [value, value], partial(_add, -1)),
        (".sub", value, [value, whole], partial(_add, -1)),
    ]
    overloads: dict[str, list[cel.Overload]] = {}
    for at, (name, result, parameters, run) in enumerate(table):
        overload = cel.Overload(f"dra_{at}", result, parameters, is_member=name[0] == ".", impl=run)
        overloads.setdefault(name.lstrip("."), []).append(overload)
    return cel.NewEnv(
        variables={
            "device": kind.Map(text, kind.DYN),
            "_attributes": kind.Map(text, kind.Map(text, kind.DYN)),
            "_capacity": kind.Map(text, kind.Map(text, value)),
        },
        extensions=[
            ext_bindings.ExtBindings(),
            ext_optional.ExtOptional(),
            ext_strings.ExtStrings(),
        ],
        functions=[cel.FunctionDecl(name, each) for name, each in overloads.items()],
    )


def _compile(expression: str) -> "cel.Expression":
    try:
        # The library raises TypeError for a lone surrogate.
        expression.encode()
        return _environment().compile(expression)
    except (RuntimeError, ValueError) as error:
        raise SelectorError(_cause(error)) from None
