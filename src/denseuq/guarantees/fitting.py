"""Fitting a guarantee to any model's predictions for labelled images."""

from collections.abc import Iterable
from itertools import chain

from denseuq.data.findings import Findings
from denseuq.errors import InputError, blaming
from denseuq.guarantees.guarantee import Guarantee
from denseuq.guarantees.in_use import digest_of_pair
from denseuq.guarantees.intervals import IntervalFit
from denseuq.guarantees.objects import ObjectFit
from denseuq.guarantees.promise import ON_AVERAGE, Fit, Promise, percent
from denseuq.guarantees.sets import SetFit
from denseuq.io.case import Case
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import UNNAMED, PredictionSource

FITS: dict[str, type[Fit]] = {"pixels": SetFit, "objects": ObjectFit}
RESIZED = "was resized to its target; the promise holds only if you also resize new predictions before you apply it"


def fit_guarantee(task: Task, cases: Iterable[Case], promise: Promise, findings: Findings) -> Guarantee:
    """Fit a guarantee in one pass. Anything that is wrong with an image stops it, once all have been read."""
    rest = iter(cases)
    if (first := next(rest, None)) is None:
        raise InputError("there are no predictions to fit a guarantee to")
    fit = FITS.get(promise.kind, IntervalFit)(task, promise, first)
    every = chain(iter([first]), rest)  # a list itself would be kept to the end
    first = first._replace(planes={})  # or a large case's maps would outlive it
    sources: list[PredictionSource] = []
    fitted_on: dict[str, str] = {}
    first_with_digest: dict[str, str] = {}
    is_partly_labelled = False
    has_annotators = False
    for case in every:
        with findings.noting(), blaming(case.title):
            _check(case, first)
            if not case.target.labelled.any():
                findings.warn(case.title, "has no labelled pixel, so it does not count")
                continue
            # Files of several folders may share a name, and are still separate images.
            name = f"{case.name} ({len(sources)})" if case.name in fitted_on else case.name
            fit.add(case.group or name, case)
            sources.append(case.source)
            digest = digest_of_pair(task, case.planes, case.target)
            fitted_on[name] = digest
            if first_with_digest.setdefault(digest, name) != name and case.target.values.any():
                findings.warn(case.title, "repeats another image, which makes the promise unreliable; remove copies")
            if task.scoring.size_of(case.planes["mean"]) != case.target.size:
                findings.warn(case.title, RESIZED)
            is_partly_labelled |= promise.kind != "pixels" and case.is_partly_labelled
            has_annotators |= promise.kind != "pixels" and case.target.annotators > 1
    findings.require_none()
    units = "groups of images" if first.group else "images"
    of_parts = fit.groups_of_each_part()
    which = units + fit.which_images
    promise.require_enough(max(of_parts, default=0), f"{which} of one class" if len(of_parts) > 1 else which, task)
    rule = fit.rule(len(sources))
    sure = f"with {percent(1 - promise.delta)} confidence " if promise.delta else ""
    promised = fit.in_words(f"{ON_AVERAGE} over the groups" if first.group else ON_AVERAGE)
    if has_annotators:
        promised += ", as an annotator drawn at random sees it"
    if is_partly_labelled:
        promised += ", counting only labelled pixels"
    values = {
        "promise": f"If new {which} come from the same source as these {len(fit.groups)}, then {sure}{promised}.",
        "of": promise.kind,
        "task": task.name,
        "channels": task.channels,
        "class_names": task.labels.class_names,
        "alpha": promise.alpha,
        "delta": promise.delta,
        "model": first.source.model,
        "groups": len(fit.groups) if first.group else None,
        "known_unseen": all(source.has_seen is False for source in sources),
        "unfamiliar": sum(bool(source.is_unfamiliar) for source in sources),
        "is_partly_labelled": is_partly_labelled or None,
        "fitted_on": fitted_on,
    }
    return fit.makes.read(values | rule, "guarantee").with_function(promise.function)


def _check(case: Case, first: Case) -> None:
    """Raise if a case is known to the model, or is of another model than the first."""
    if case.source.has_seen:
        raise InputError(
            "its image trained or calibrated the model, so it cannot support a guarantee; give labelled images that "
            "it has not seen"
        )
    if case.source.model != first.source.model:
        own, other = (one.source.model or UNNAMED for one in (case, first))
        raise InputError(f"is a prediction of {own}, and {first.title} is one of {other}; give those of one model")
