"""Finds notes and past messages. The index is derived, and is rebuilt if it is deleted."""
