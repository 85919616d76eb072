"""Servers: thin layers over the public API."""
