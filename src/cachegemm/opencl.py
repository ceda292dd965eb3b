"""The name under which pickles of a `Device` find its class."""

from ._backends.gpu import Device, devices

__all__ = ["Device", "devices"]
