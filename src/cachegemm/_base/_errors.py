"""The package's own exceptions."""


class BackendUnavailableError(RuntimeError):
    """A backend or device that was asked for by name cannot serve this product."""

    __module__ = "cachegemm"


class WrongResultError(RuntimeError):
    """A product that the lab was about to time is not right."""
