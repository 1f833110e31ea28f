"""`overfly serve`: flight after flight, with nobody logged in."""

from overfly_tools.service.duty import serve

__all__ = ["serve"]
