"""The component's exports. All but the methods runs once, while the component is built."""

import importlib
import inspect
import json
from typing import Any

from . import places, tracebacks
from .api import Handle
from .mutator import Mutator
from .refusals import Denied, Failed, InvalidSetting
from .settings import describe_class

# componentize-py makes these modules during the build.
types: Any = importlib.import_module("wit_world.imports.types")
results: Any = importlib.import_module("componentize_py_types")


def find_plugin() -> type[Mutator]:
    importlib.import_module("plugin")
    found = Mutator.__subclasses__()
    if len(found) != 1:
        raise TypeError(f"plugin.py must define one subclass of Mutator, and defines {len(found)}")
    for method in (found[0].validate, found[0].mutate):
        # Calling such a method runs none of it, which would pass for a plugin with nothing to do.
        if inspect.iscoroutinefunction(method) or inspect.isgeneratorfunction(method):
            raise TypeError(f"`{method.__name__}` must be a plain function, with no async or yield")
    return found[0]


PLUGIN = find_plugin()
schema, read_settings = describe_class(PLUGIN)
SCHEMA = json.dumps(schema | {"x-podloom-binding": True})
tracebacks.install()
places.install()


class Exports:
    def describe(self) -> Any:
        return types.Description(**vars(PLUGIN._identity), settings_schema=SCHEMA)

    def validate(self, config: str) -> None:
        try:
            read_settings(json.loads(config), "").validate()
        except InvalidSetting as invalid:
            refusal = types.InvalidSetting(str(invalid.key), str(invalid.message))
            raise results.Err(refusal) from None

    def mutate(self, handle: Any, config: str) -> Any:
        try:
            read_settings(json.loads(config), "").mutate(Handle(handle))
        except Denied as denial:
            return types.Verdict_Denied(str(denial))
        except Failed as failure:
            return types.Verdict_Failed(str(failure))
        return types.Verdict_Done()


# The project's world picks one.
PodPlugin = NodePlugin = Exports
