"""Chooses which config to measure next. Knows nothing of how it is measured or stored."""

from tuner.search.session import SAMPLERS, Search

__all__ = ["SAMPLERS", "Search"]
