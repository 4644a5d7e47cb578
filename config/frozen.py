"""The base of every value that is stored or sent as JSON."""

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    # Validators are built on first use, so that start-up pays only for the types it meets.
    model_config = ConfigDict(frozen=True, defer_build=True)
