"""The base of every table in a user's file: forgiving about spelling, precise about errors."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from reprlib import repr as abridged
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from hxalloc._support.errors import InputError, unknown

FORMAT_VERSION = 1

_TABLE_LISTS = ("jobs", "phases")
_SPACING = re.compile(r"[\s_]+")


def as_name(text: object) -> str:
    """A name as we spell it: `Full Spread` and `full_spread` are `full-spread`."""
    return _SPACING.sub("-", str(text).strip().lower())


def as_key(text: object) -> str:
    """A key as we spell it: `Link-Delay` is `link_delay`."""
    return as_name(text).replace("-", "_")


def by_key(table: object) -> dict[str, Any]:
    """A table with its keys as we spell them. What is no table has none."""
    return {as_key(key): table[key] for key in table} if isinstance(table, Mapping) else {}


def choose(what: str, text: object, names: Iterable[str]) -> str:
    """The name that the user meant, or an error that suggests the nearest."""
    name, choices = as_name(text), list(names)
    if isinstance(text, list | tuple | Mapping):
        raise InputError(
            f"give one {what}, not {abridged(text)}; choose from: {', '.join(choices)}"
        )
    if name not in choices:
        raise unknown(what, name, choices)
    return name


def one_of(what: str, *names: str) -> BeforeValidator:
    return BeforeValidator(lambda text: choose(what, text, names))


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"give a number, not {str(value).lower()}")
    return value


Whole = Annotated[int, Field(ge=0), BeforeValidator(_not_boolean)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_not_boolean)]
Real = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_not_boolean)]


def _no_booleans(values: object) -> object:
    if isinstance(values, list | tuple) and bool in map(type, values):
        raise ValueError("give numbers, not true or false")
    return values


Wholes = Annotated[
    tuple[Annotated[int, Field(ge=0, le=10**9)], ...],
    BeforeValidator(_no_booleans),
    Field(min_length=1),
]
"""For long lists, which it checks many times as fast as a tuple of `Whole`."""


def _check_version(version: Any) -> Any:
    if str(version) != str(FORMAT_VERSION):
        raise InputError(
            f"this release reads format {FORMAT_VERSION}, not {version!r}; upgrade hxalloc"
        )
    return version


FormatVersion = Annotated[int, BeforeValidator(_check_version)]
Seed = Annotated[Whole, Field(lt=1 << 63)]


class _UnknownKey(InputError):
    def __init__(self, written: object, known: Iterable[str]) -> None:
        super().__init__(*unknown("key", written, known).args)
        self.key = as_key(written)


class Table(BaseModel):
    """A table of a TOML or JSON file. Unknown keys are refused, with the nearest known one."""

    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _spell_keys(cls, given: Any) -> Any:
        return cls.spelt(given)

    @classmethod
    def spelt(cls, given: Any) -> Any:
        """The table with its keys as we spell them."""
        if isinstance(given, cls):
            return given
        if not isinstance(given, Mapping):
            keys = ", ".join(cls.model_fields)
            raise InputError(f"give a table, not {abridged(given)}; its keys are: {keys}")
        table, fields = {}, cls.model_fields
        for written, value in given.items():
            key = written if written in fields else as_key(written)
            if key not in fields:
                raise _UnknownKey(written, fields)
            if key in table:
                raise InputError(f"the key {key!r} appears twice; remove one")
            table[key] = value
        return table

    @classmethod
    def parse(cls, document: Any, folder: Path = Path()) -> Self:
        """Validate a document. References to users' code are relative to `folder`."""
        try:
            return cls.model_validate(document, context={"folder": folder})
        except ValidationError as error:
            details = error.errors()[0]
            cause = details.get("ctx", {}).get("error")
            advice = None
            if isinstance(cause, _UnknownKey):
                advice = cls._misplaced(cause.key, details["loc"])
            raise InputError(_explain(details, advice)) from None

    @classmethod
    def _misplaced(cls, key: str, found_in: tuple[int | str, ...]) -> str | None:
        """What to do about a key that means nothing where it was found, but does elsewhere."""
        return None


def _explain(error: ErrorDetails, advice: str | None) -> str:
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"])
    given = abridged(error["input"])
    match error["type"]:
        case "missing" if isinstance(error["loc"][-1], int):
            problem = f"the list {given} is too short; add this entry"
        case "missing":
            problem = "this key is required; add it"
        case "value_error":
            problem = advice or str(error["ctx"]["error"])
        case "too_short":
            problem = "the list is empty; add an entry"
        case "too_long":
            problem = f"give {error['ctx']['max_length']} entries, not {given}"
        case "int_type" | "int_parsing" | "int_from_float":
            problem = f"give a whole number, not {given}"
        case "float_type" | "float_parsing":
            problem = f"give a number such as 0.5, not {given}"
        case "bool_type" | "bool_parsing":
            problem = f"give true or false, not {given}"
        case "string_type":
            problem = f"give text in quotes, not {given}"
        case "tuple_type" if isinstance(error["input"], Mapping) and key.endswith(_TABLE_LISTS):
            problem = f"give a list of tables; in TOML, head each with [[{key.lstrip('.')}]]"
        case "tuple_type" | "list_type":
            problem = f"give a list in square brackets, not {given}"
        case _:
            problem = f"{error['msg'].removeprefix('Input ')}, not {given}"
    return f"{key.lstrip('.')}: {problem}" if key else problem
