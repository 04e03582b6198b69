"""Writes a trajectory as one record of a trainer's format.

A writer adds to `losses` whatever the record does not hold, and raises `UnfitError` where leaving
that out would teach something wrong.
"""

from perturb.schemas.dialects.writers.base import Loss, UnfitError
from perturb.schemas.dialects.writers.hermes import write_hermes
from perturb.schemas.dialects.writers.openai import write_openai
from perturb.schemas.dialects.writers.sharegpt import write_sharegpt, write_tagged_sharegpt

__all__ = [
    "Loss",
    "UnfitError",
    "write_hermes",
    "write_openai",
    "write_sharegpt",
    "write_tagged_sharegpt",
]
