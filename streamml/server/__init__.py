"""Servers: thin layers over the public API."""

from streamml.core.lazy import lazy_exports

# A server's checkpoint names these.
__getattr__ = lazy_exports(__name__, LiveLoop="web.live_loop", LiveScores="web.live_loop")
