"""Frozen, validated settings, and the part of them that goes into a record's key."""

import hashlib
import json
from dataclasses import asdict
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

from lib.functions import UserFunction


class Config(BaseModel):
    """Settings that can't change, and in which an unknown name is an error.

    Never change a default: keys leave out the settings that have theirs, which is what lets
    a setting be added later without orphaning any record.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def keyed(self) -> Any:
        """What these settings contribute to a key."""
        return {
            name: _keyed(value)
            for name, field in type(self).model_fields.items()
            if (value := getattr(self, name)) != field.default
        }


def _keyed(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_keyed(item) for item in value]
    if isinstance(value, UserFunction):
        return {"function": value.digest}
    return value.keyed() if isinstance(value, Config) else value


def _function(value: Any) -> str | UserFunction:
    if isinstance(value, UserFunction) or (isinstance(value, str) and ":" not in value):
        return value
    if isinstance(value, str) or callable(value):
        return UserFunction.of(value)
    if isinstance(value, dict) and value.keys() == UserFunction.__annotations__.keys():
        return UserFunction(**value)  # from a record
    raise ValueError("it should be a built-in's name, module:function, or a function")


# A setting that takes a built-in's name, which stays text, "module:function", or a function.
Function = Annotated[
    str | UserFunction,
    PlainValidator(_function),
    PlainSerializer(lambda value: value if isinstance(value, str) else asdict(value)),
]


def digest(value: Any) -> str:
    """Sixteen hex digits that stand for any JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
