"""Admission, routing, sessions, the store, delivery and the command line."""
