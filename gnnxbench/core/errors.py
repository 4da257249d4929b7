"""The two errors that users meet. Each message names the cause and what to do."""


class InputError(ValueError):
    """The model, the data, a spec or an argument is wrong."""


class Unsupported(Exception):
    """The method cannot apply to this model or task."""
