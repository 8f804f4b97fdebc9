"""The job at the end of a stream saves what it has so far, so that another attempt samples only the rest."""

import logging
import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from denseuq.data.store import GrowingStore, StoreWriter
from denseuq.errors import OutOfTime
from denseuq.study.job import Work

Item = TypeVar("Item")
log = logging.getLogger(__name__)


def images_done(work: Work) -> int:
    """Return how many images the earlier attempts have saved, and note that for the job's record."""
    done = GrowingStore.notes_in(work.progress).get("images", 0)
    if done:
        work.facts["resumed_at_step"] = done
        log.info("resumed after %d images", done)
    return done


def save_in_parts(
    work: Work,
    store: GrowingStore,
    items: Iterable[Item],
    write: Callable[[StoreWriter, int, Item], None],
    notes: Callable[[], dict[str, Any]] = dict,
) -> None:
    """Write each further image's item under its number, and end a part whenever a checkpoint is due."""
    numbered = enumerate(items, store.notes.get("images", 0))
    is_finished = False
    while not is_finished:
        due = min(time.monotonic() + work.site.checkpoint_seconds, work.site.deadline)
        with store.part() as writer:
            for index, item in numbered:
                write(writer, index, item)
                store.notes["images"] = index + 1
                if time.monotonic() >= due:
                    break
            else:
                is_finished = True
            store.notes |= notes()
        log.debug("saved %d images", store.notes["images"])
        if not is_finished and time.monotonic() > work.site.deadline:
            raise OutOfTime(f"stopped after {store.notes['images']} images; the next attempt carries on from there")
