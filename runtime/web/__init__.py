"""Fetching from the web, without being made to reach into the network that Roost runs in."""
