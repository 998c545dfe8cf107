"""Write podloom plugins in Python. A plugin is one subclass of `Mutator` in plugin.py."""

from .api import *  # noqa: F403
from .mutator import Mutator as Mutator
from .quantity import Quantity as Quantity
from .refusals import Denied as Denied
from .refusals import Failed as Failed
from .refusals import InvalidSetting as InvalidSetting
from .settings import setting as setting
