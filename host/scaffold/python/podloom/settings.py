"""From a class's annotations to the JSON Schema of its settings, and from JSON to an instance.

podloom holds a policy's settings to the schema, so this checks only what a schema cannot say.
"""

import copy
import dataclasses
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from .quantity import Quantity
from .refusals import InvalidSetting

Schema = dict[str, Any]
# It takes a setting's JSON, and its path for an error.
Reader = Callable[[Any, str], Any]

SCALARS: dict[object, str] = {str: "string", bool: "boolean", int: "integer", float: "number"}


def setting(description: str, *, default: Any = dataclasses.MISSING, **rules: Any) -> Any:
    """Describes a setting. `rules` are JSON Schema keywords, such as `minimum=1`."""
    metadata = {"schema": {"description": description, **rules}}
    if isinstance(default, list | dict) or dataclasses.is_dataclass(default):
        return dataclasses.field(default_factory=lambda: copy.deepcopy(default), metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def camel_case(name: str) -> str:
    """The setting `max_skew` is `maxSkew` in a policy, as Kubernetes would spell it."""
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


def within(outer: str, key: str) -> str:
    return f"{outer}.{key}" if outer else key


def read_quantity(value: str | float, path: str) -> Quantity:
    try:
        return Quantity(value)
    except ValueError as error:
        raise InvalidSetting(path, str(error)) from None


def describe(kind: Any) -> tuple[Schema, Reader]:
    """The schema of a type, and the function that makes a value of it from JSON that fits."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind in SCALARS:
        return {"type": SCALARS[kind]}, lambda value, _: kind(value)
    if kind is Quantity:
        return {"type": ["string", "number"]}, read_quantity
    if origin is Literal:
        return {"enum": list(arguments)}, lambda value, _: value
    if origin in (Union, UnionType) and len(arguments) == 2 and NoneType in arguments:
        schema, read = describe(next(one for one in arguments if one is not NoneType))
        return schema, read
    if origin is list:
        schema, read = describe(arguments[0])
        return {"type": "array", "items": schema}, lambda values, path: [
            read(one, f"{path}[{index}]") for index, one in enumerate(values)
        ]
    if origin is dict and arguments[0] is str:
        schema, read = describe(arguments[1])
        mapping = {"type": "object", "additionalProperties": schema}
        return mapping, lambda values, path: {
            key: read(one, within(path, key)) for key, one in values.items()
        }
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return describe_class(kind)
    raise TypeError(
        f"a setting cannot be a {kind}: use str, bool, int, float, Quantity, Literal, list[T], "
        "dict[str, T], T | None or a dataclass"
    )


def describe_class(kind: type[Any]) -> tuple[Schema, Reader]:
    hints = get_type_hints(kind)
    properties: dict[str, Schema] = {}
    readers: dict[str, tuple[str, Reader]] = {}
    required: list[str] = []
    absent: dict[str, None] = {}
    for field in dataclasses.fields(kind):
        key = camel_case(field.name)
        schema, read = describe(hints[field.name])
        properties[key] = schema | field.metadata.get("schema", {})
        readers[key] = (field.name, read)
        if type(field.default) in SCALARS:
            properties[key]["default"] = field.default
        elif isinstance(field.default, Quantity):
            properties[key]["default"] = str(field.default)
        if field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING:
            if NoneType in get_args(hints[field.name]):
                absent[field.name] = None
            else:
                required.append(key)

    def read_class(values: dict[str, Any], path: str) -> Any:
        given = {
            name: read(values[key], within(path, key))
            for key, (name, read) in readers.items()
            if key in values
        }
        return kind(**absent | given)

    schema = {"type": "object", "properties": properties, "required": required}
    return schema | {"additionalProperties": False}, read_class
