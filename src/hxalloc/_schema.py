"""The base of every table in a user's file: forgiving about spelling, precise about errors."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from reprlib import repr as abridged
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from hxalloc._errors import InputError, unknown


def as_name(text: object) -> str:
    """A name as we spell it: `Full Spread` and `full_spread` are `full-spread`."""
    return re.sub(r"[\s_]+", "-", str(text).strip().lower())


def as_key(text: object) -> str:
    """A key as we spell it: `Link-Delay` is `link_delay`."""
    return as_name(text).replace("-", "_")


def choose(what: str, text: object, names: Iterable[str]) -> str:
    """The name that the user meant, or an error that suggests the nearest."""
    name, choices = as_name(text), list(names)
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


class Table(BaseModel):
    """A table of a TOML or JSON file. Unknown keys are refused, with the nearest known one."""

    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _spell_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        table = {}
        for written, value in given.items():
            key = as_key(written)
            if key not in cls.model_fields:
                raise unknown("key", written, cls.model_fields)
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
            raise InputError(_explain(error.errors()[0])) from None


def _explain(error: ErrorDetails) -> str:
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"])
    given = abridged(error["input"])
    match error["type"]:
        case "missing":
            problem = "this key is required; add it"
        case "value_error":
            problem = str(error["ctx"]["error"])
        case "model_type" | "dict_type":
            problem = f"give a table of keys and values, not {given}"
        case "tuple_type" | "list_type" if isinstance(error["input"], Mapping):
            problem = f"give a list of tables; in TOML, head each with [[{key.lstrip('.')}]]"
        case "tuple_type" | "list_type":
            problem = f"give a list in square brackets, not {given}"
        case _:
            problem = f"{error['msg'].removeprefix('Input ')}, not {given}"
    return f"{key.lstrip('.')}: {problem}" if key else problem
