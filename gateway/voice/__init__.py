"""Hearing voice notes, and answering with them."""
