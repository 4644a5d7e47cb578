"""Agents that work together: in a group's chat, by messages, and by delegating tasks."""
