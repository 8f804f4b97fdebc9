"""The jobs on a workstation share its GPUs, counted by memory.

Snakemake starts no more jobs than all cards together hold. Each job then picks its card here, and notes its share in
a locked file. A lock ends with its process, even a killed one.
"""

import logging
import os
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote
from uuid import uuid4

from filelock import FileLock, Timeout

from denseuq.engine import cuda

log = logging.getLogger(__name__)
MB = 2**20
CONTEXT_MB = 700  # what CUDA itself takes for each process, outside torch's count
SECONDS_BETWEEN_LOOKS = 0.5


class Card(NamedTuple):
    name: str  # as CUDA_VISIBLE_DEVICES takes it
    total_mb: int = 1  # so that a card of unknown size, such as a part of one under MIG, holds one job
    used_mb: int = 0


def usable_cards() -> list[Card]:
    """Return the GPUs that this process may use."""
    if not shutil.which("nvidia-smi"):
        return []
    answer = cuda.query("index,uuid,memory.total,memory.used")
    cards = []
    by_name: dict[str, Card] = {}
    for line in [] if answer.returncode else answer.stdout.splitlines():
        index, uuid, *megabytes = line.split(", ")
        cards.append(Card(uuid, *map(int, megabytes)) if all(map(str.isdecimal, megabytes)) else Card(uuid))
        by_name |= dict.fromkeys((index, uuid), cards[-1])
    if "CUDA_VISIBLE_DEVICES" not in os.environ:
        return cards
    names = (name for name in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if name not in ("", "-1"))
    return [by_name.get(name, Card(name))._replace(name=name) for name in names]


def card_mb(cards: list[Card]) -> int:
    """Return the memory that each card counts as having, which is the smallest one's."""
    return min((card.total_mb for card in cards), default=0)


def share_mb(needed_mb: int | None, cards: list[Card]) -> int:
    """Return the smallest of a whole card, a half, a third and so on that holds this much. None needs a whole one."""
    whole = card_mb(cards)
    return whole // max(whole // needed_mb, 1) if needed_mb else whole


@contextmanager
def share_of_a_gpu(megabytes: int | None) -> Iterator[int | None]:
    """Wait for room on a GPU, and hide the others. Yield the bytes that torch may use, or None for all of the card."""
    cards = usable_cards()
    if not cards:
        cuda.require_a_usable_gpu()
        yield None
        return
    share = min(megabytes or card_mb(cards), card_mb(cards))
    # Each SLURM allocation may number its own GPUs from 0.
    folder = Path(tempfile.gettempdir(), f"denseuq-gpus-{os.getuid()}-{os.environ.get('SLURM_JOB_ID', 'local')}")
    folder.mkdir(exist_ok=True)
    # A job keeps its turn while it waits, or small jobs could fill each gap before a large one fits.
    with FileLock(folder / "turn"):
        while not (card := _emptiest_with_room(usable_cards() or cards, _claims_in(folder), share)):
            time.sleep(SECONDS_BETWEEN_LOOKS)
        claim = FileLock(folder / f"{share}-{uuid4().hex}-{quote(card.name, safe='')}.claim").acquire()
    with claim:
        log.debug("took %d MB of the GPU %s", share, card.name)
        os.environ["CUDA_VISIBLE_DEVICES"] = card.name
        cuda.require_a_usable_gpu()
        yield None if share == card_mb(cards) else max(share - CONTEXT_MB, 1) * MB


def _claims_in(folder: Path) -> Counter[str]:
    """Return the megabytes that running jobs hold on each card, and remove the claims of those that have ended."""
    claimed = Counter[str]()
    for path in folder.glob("*.claim"):
        try:
            with FileLock(path, blocking=False):
                path.unlink(missing_ok=True)
        except Timeout:
            megabytes, _, name = path.stem.split("-", 2)
            claimed[unquote(name)] += int(megabytes)
    return claimed


def _emptiest_with_room(cards: list[Card], claimed: Counter[str], share: int) -> Card | None:
    """Return the least busy card that has room. Another program's memory counts only against sharing a card."""

    def has_room(card: Card) -> bool:
        fits = claimed[card.name] + share <= card_mb(cards) and card.used_mb + share <= card.total_mb
        return fits or not claimed[card.name]

    def load(card: Card) -> tuple[int, int]:
        return max(claimed[card.name], card.used_mb), card.used_mb

    return min(filter(has_room, cards), key=load, default=None)
