"""Typed settings, paths, the clock and ids. Imports no other Roost package."""
