"""The package's own exception."""


class BackendUnavailableError(RuntimeError):
    """A backend or device that was asked for by name cannot serve this product."""

    __module__ = "cachegemm"
