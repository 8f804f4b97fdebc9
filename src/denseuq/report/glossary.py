"""The glossary has plain words for the names of scores, maps, methods and networks."""

import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import yaml


@cache
def glossary() -> dict[str, dict[str, str]]:
    """Return each block of glossary.yaml, with the words for its entries."""
    blocks: dict[str, dict[str, str]] = yaml.safe_load(files("denseuq.report").joinpath("glossary.yaml").read_bytes())
    return blocks


@cache
def _meanings() -> dict[str, str]:
    return glossary()["scores"] | glossary()["terms"]


@cache
def _any_term() -> re.Pattern[str]:
    longest_first = sorted(_meanings(), key=len, reverse=True)
    return re.compile(rf"(?<![\w-])(?:{'|'.join(map(re.escape, longest_first))})(?![\w-])")


def terms_in(text: str) -> dict[str, str]:
    """Return each term of the glossary that stands in the text, with its meaning."""
    return {term: _meanings()[term] for term in _any_term().findall(text)}


def describe_method(kinds: Mapping[str, str], settings: Mapping[str, Any]) -> str:
    """Describe a method from its axes, so that a user's own is explained too. `settings` are from params.yaml."""
    sentences = [glossary()[axis][kind] for axis, kind in kinds.items()]
    noise = settings.get("noise", {})
    if noise.get("temperature") == "free":
        sentences.append("Its temperature may go below 1, unlike the paper's.")
    if noise.get("homoscedastic"):
        sentences.append("That level is the same for all pixels, which makes it a control.")
    if "of" in settings:
        sentences.append(f"It starts from {settings['of']}.")
    if changes := settings.get("training"):
        sentences.append(f"It trains with {', '.join(f'{key} = {value}' for key, value in changes.items())}.")
    return " ".join(sentences)


def name_method(kinds: Mapping[str, str]) -> str:
    """Return a few words for a method, such as "dropout with a CVAE"."""
    names = glossary()["names"]
    parts = [names[kind] for kind in kinds.values() if kind != "point"]
    if kinds.get("taught") == "distilled":  # its other parts only teach it
        return names["distilled"]
    first, *others = parts or [names["point"]]
    return f"{first} with {' and '.join(others)}" if others else first


def describe_network(network: Mapping[str, Any]) -> str:
    encoder = network["encoder"]
    words = glossary()["encoders"].get(encoder["kind"])
    if not words:
        words = f"the {'frozen' if encoder.get('frozen') else 'fine-tuned'} encoder {encoder['name']} and a decoder"
    return "{} at {}x{} pixels".format(words, *network["size"]) if network.get("size") else words
