"""The ways in which a plugin can refuse."""


class Denied(Exception):
    """The workload may not run as it is. `onError: Skip` does not skip this."""


class Failed(Exception):
    """The plugin could not do its work. No edit counts, and the mutator's `onError` applies."""


class InvalidSetting(Exception):
    """Raise it in `validate`. `key` is a path in the settings, such as `taints[0]`."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(f"{key}: {message}")
        self.key = key
        self.message = message
