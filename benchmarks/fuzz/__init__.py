"""Fuzzes what Roost itself parses: `uv run --with atheris python -m benchmarks.fuzz TARGET`."""
