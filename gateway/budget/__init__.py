"""Counts what every call costs, and keeps that under the caps."""
