"""Settings that an earlier release stored are brought to today's keys, without a change in what they meant."""

from collections.abc import Mapping
from typing import Any

KINDS_WITH_CANDIDATES = ("gan", "abp", "energy_prior")


def migrated_method(method: Mapping[str, Any]) -> dict[str, Any]:
    """Return a stored method with the keys that release 0.1 lacked, at the values that it behaved by."""
    if not (latent := method.get("latent")):
        return dict(method)
    implied: dict[str, Any] = {"stratified": False}
    if latent.get("kind") in KINDS_WITH_CANDIDATES:
        implied["candidates"] = 1
    return {**method, "latent": implied | latent}
