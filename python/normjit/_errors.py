"""The exceptions that the extension raises."""


class Error(RuntimeError):
    """A failure in normjit, such as a missing driver or a kernel that a target cannot compute."""

    __module__ = "normjit"


class ArgumentError(Error, ValueError):
    """A wrong description, shape, dtype or device. The message names the argument."""

    __module__ = "normjit"


class StorageError(ArgumentError):
    """A tensor reaches beyond its storage, so PyTorch's own code must not be tried on it either."""
