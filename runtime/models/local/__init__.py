"""A model on this machine, run by llama.cpp. Only child processes import the `local` extra."""

from runtime.models.local.model import LocalModel
from runtime.models.local.preparation import prepare

__all__ = ["LocalModel", "prepare"]
