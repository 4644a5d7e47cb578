"""A model on this machine, run by llama.cpp. Only child processes import the `local` extra."""

from runtime.models.local.model import LocalModel
from runtime.models.local.preparation import Prepared, installed, prepare

__all__ = ["LocalModel", "Prepared", "installed", "prepare"]
