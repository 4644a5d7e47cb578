"""Judges what a tool call would do, and whether an owner has to be asked first."""
