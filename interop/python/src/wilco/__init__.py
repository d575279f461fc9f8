"""The Wilco protocol on asyncio. Comments cite the numbered rules of the specification."""

from .address import Address
from .call import Call
from .errors import CallError, Failed, TryLater
from .identity import Identity
from .node import Node
from .request import Request

__all__ = ["Address", "Call", "CallError", "Failed", "Identity", "Node", "Request", "TryLater"]
