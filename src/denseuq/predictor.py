"""This module holds the model that users get, whose public methods take images in any form."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Self

import numpy as np

from denseuq.arguments import Place, as_device, as_draws, as_path, as_read, as_seed, as_text, as_whole_number
from denseuq.config.recipe import OwnModule
from denseuq.data.findings import Findings, messages
from denseuq.engine.description import Use, read_description, run_folder
from denseuq.errors import InputError
from denseuq.evaluation.checks import CaseChecks
from denseuq.evaluation.conformalizing import conformalize_cases
from denseuq.guarantees.guarantee import Guarantee, as_guarantee
from denseuq.guarantees.promise import Function, Promise
from denseuq.inference import Inference
from denseuq.io.examples import Example, examples_in, examples_of, open_held_out
from denseuq.io.in_memory import TargetReader
from denseuq.io.pictures import Images, is_batch
from denseuq.tasks.registry import task_of
from denseuq.uncertainty.maps import MOST_SAMPLES, SAMPLES, Maps, stacked

if TYPE_CHECKING:
    import torch

    from denseuq.methods.modules.outputs import Read

LabelledImages = Place | Iterable[tuple[object, object]]


class Predictor(Inference):
    """A model that gives uncertainty maps. `load`, `wrap` and `train` each make one.

    Attributes:
        task: The name of its task, such as "binary".
        method: The name of its method, such as "md".

    Examples:
        >>> model = denseuq.load("runs/md")
        >>> model.task, model.method
        ('binary', 'md')
    """

    def __repr__(self) -> str:
        return f"<denseuq.Predictor: {self.method} for {self.task}, on {self.in_torch.device.target}>"

    def predict(
        self,
        image: Images,
        seed: int = 0,
        calibrator: str | None = None,
        *,
        draws: int | None = None,
        guarantee: Guarantee | Place | None = None,
    ) -> Maps[np.ndarray]:
        """Give the prediction and its uncertainty maps.

        Args:
            image: A file, a Pillow image, an array shaped (height, width, 3), a tensor shaped (3, height, width),
                or a list or batch of them. Pixels are uint8, or floats from 0 to 1. A run that was trained on
                images of more than 8 bits reads files and arrays through its stored window. One for scans takes
                their files, or their values as stored, with any channels last in an array and first in a tensor.
            seed: The same seed gives the same draws.
            calibrator: "smoothing", "temperature", "logit" or "dense" for masks and classes, and else "variance".
            draws: The number of draws for this call, in place of the model's.
            guarantee: From `conformalize`, or its file. The maps then hold its sets.

        Returns:
            Maps of float32 arrays shaped (height, width), at the image's size. `mean` has a last axis for classes
            or colours. A batch adds a first axis or, if its images differ in size, gives a list for each map. The
            maps of a volume are shaped (depth, height, width), in SimpleITK's order.

        Examples:
            >>> model = denseuq.load("runs/md")
            >>> model.predict("photo.png", calibrator="temperature").epistemic.shape
            (48, 48)
            >>> model.predict(torch.rand(5, 3, 40, 60), draws=4).total.shape
            (5, 40, 60)
        """
        guarantee = None if guarantee is None else as_guarantee(guarantee).giving_sets()
        draws = as_draws(draws)
        with self.in_torch.drawing(draws) if draws else nullcontext():
            each = [
                predicted.maps for predicted in self.predictions(self.intake.pictures(image), as_seed(seed), calibrator)
            ]
        maps = stacked(each) if is_batch(image, self.reader.axes_of_arrays) else each[0]
        return guarantee.apply(maps) if guarantee else maps

    def draws(self, image: Images, count: int = SAMPLES, seed: int = 0) -> np.ndarray:
        """Give whole and equally likely answers.

        A method with a latent variable draws it for each answer. For masks and classes, any other method gives level
        sets of its weight draws, whose mean is the probability of `predict` with the same seed.

        Args:
            image: As for `predict`. The images of a batch must have one size.
            count: From 1 to 256.
            seed: The same seed gives the same answers.

        Returns:
            Boolean masks, class numbers, metres or colours, shaped (count, height, width) at the image's size.
            Colours add a last axis, and a batch adds a first.

        Examples:
            >>> denseuq.load("runs/md").draws("photo.png", 16).shape
            (16, 48, 48)
        """
        count = as_whole_number(count, "the number of samples", 1, MOST_SAMPLES)
        pictures = list(self.intake.pictures(image))
        if len({picture.size for picture in pictures}) > 1:
            raise InputError("these images differ in size; draw for one at a time")
        drawn = [self.samples(picture, count, as_seed(seed), len(pictures)) for picture in pictures]
        return np.stack(drawn) if is_batch(image, self.reader.axes_of_arrays) else drawn[0]

    def calibrate(self, data: LabelledImages) -> Self:
        """Fit the calibrators to labelled images that the model was not trained on.

        They replace any earlier ones in this object, and a stored run stays as it is. `predict` applies one when
        you name it. A wrapped module with a `trunk` also learns from these images what is familiar, and from then
        on gives `novelty`.

        Args:
            data: A data folder, of which the `val` split is used if it has splits, or batches of (images, targets).
                Images are as for `predict`, and targets as for `denseuq.score`. At most 200 images are read.

        Returns:
            The model itself.

        Examples:
            >>> model = denseuq.wrap(my_net, task="binary", method="md").calibrate("my-data")
            >>> model.predict("photo.png", calibrator="temperature").mean.shape
            (48, 48)
        """
        from denseuq.evaluation.calibrating import IMAGES, fit_calibration
        from denseuq.training.novelty import NoveltyFit

        backend = self.in_torch
        learns_novelty = not self.run and self.settings.network.has_features
        novelty = NoveltyFit(backend.model, backend.device) if learns_novelty else None
        findings = Findings()
        seen: dict[str, Use] = {}
        trained_on: list[str] = []

        def noted(example: Example) -> Example:
            digest = self.digest_of(example.picture)
            seen[digest] = "validation"
            if self.seen.get(digest) in ("training", "unlabelled"):
                trained_on.append(example.picture.name)
            if novelty:
                novelty.add(backend.inputs([example.picture]))
            return example

        examples = map(noted, islice(self._examples(data, findings, IMAGES), IMAGES))
        cases = CaseChecks(self.of_task, findings).passed(self.cases(examples))
        resized = ((case.name, case.at_the_targets_size(self.of_task), case.target) for case in cases)
        calibration = fit_calibration(self.of_task, resized, held_out=True)
        if not calibration.names:
            raise InputError(
                "there is nothing to calibrate: no target has a labelled pixel, or the model gives no variance, "
                "as one pass of a regression does; give labelled images, and try md or tta"
            )
        for warning in messages(findings.warnings):
            warnings.warn(warning, stacklevel=2)
        if trained_on:
            warnings.warn(
                f"the model was trained on {len(trained_on)} of these images, such as {trained_on[0]}, so the "
                "calibrators will leave it too confident; give images that it has not seen",
                stacklevel=2,
            )
        self.calibration = calibration
        self.seen = seen | self.seen
        if novelty:
            backend.model.novelty = novelty.fitted()
        return self

    def conformalize(
        self,
        data: LabelledImages,
        *,
        alpha: float,
        of: str | Function = "pixels",
        delta: float | None = None,
        adaptive: bool = False,
        calibrator: str | None = None,
    ) -> Guarantee:
        """Fit sets or intervals that miss at most `alpha` of the truth on average.

        Args:
            data: A data folder, of which the last split is used, or batches as for `calibrate`. Its images must not
                have trained or calibrated the model.
            alpha: The largest risk, such as 0.1.
            of: As for `denseuq.conformalize`.
            delta: As for `denseuq.conformalize`.
            adaptive: For masks, lower the threshold where the predicted object is small.
            calibrator: The one that you will give `predict`, if any.

        Returns:
            The guarantee. Print it to read its promise.

        Examples:
            >>> model = denseuq.load("runs/md")
            >>> model.predict("photo.png", guarantee=model.conformalize("more-data", alpha=0.2)).covered.shape
            (48, 48)
        """
        promise = Promise.of(alpha, delta, adaptive, self.of_task, of)
        findings = Findings()
        cases = self.cases(self._examples(data, findings, testing=True), calibrator=calibrator)
        return conformalize_cases(self.of_task, cases, promise, findings)

    def review(self, images: Images, out: Place, seed: int = 0) -> list[str]:
        """Write a review queue: `review.csv` and `review/sheet.png`, with the likeliest mistakes first.

        Args:
            images: As for `predict`.
            out: The folder to write to.
            seed: The same seed gives the same order.

        Returns:
            The images' names in that order. One that is no file is called "image 0", "image 1" and so on.

        Examples:
            >>> denseuq.load("runs/md").review(["photo.png"], out="to-check")
            ['photo.png']
        """
        # By name, so that a study does not take the code that draws the sheet for code that predicts.
        destination = resolve_name("denseuq.io.destination:Destination")(as_path(out, "out"), self.of_task.scoring)
        destination.require_free([])
        queue = destination.new_queue(self.calibration)
        for picture, maps, _ in self.predictions(self.intake.pictures(images), as_seed(seed)):
            queue.add(destination.queue_entry(queue, picture.name, maps), picture.pixels, maps)
        queue.write(destination.review_table, destination.review_sheet)
        return [entry.name for entry in queue.ranked]

    def _examples(
        self, data: object, findings: Findings, limit: int | None = None, *, testing: bool = False
    ) -> Iterator[Example]:
        """Return the labelled images of a folder or of batches, with their classes numbered as this model's are."""
        task = task_of(self.task)
        labels = self.of_task.labels
        if isinstance(data, str | os.PathLike):
            folder = open_held_out(Path(data), task, labels, self.depth_scale, limit, testing=testing)
            return examples_in(folder, self.reader)
        return examples_of(data, TargetReader(task, labels, findings), self.reader)


def load(
    run: Place,
    *,
    module: "torch.nn.Module | Callable[[], torch.nn.Module] | None" = None,
    read: "Read | None" = None,
    device: "str | torch.device | None" = None,
    draws: int | None = None,
    precision: str = "auto",
) -> Predictor:
    """Open a stored run, or a model that comes with denseuq.

    Args:
        run: A folder written by `train` or by a study, or one of "salient", "camouflaged" and "depth".
        module: For a run of your own module, since a run holds no code: one of that kind, or a function that makes
            one. A copy of it takes the stored weights.
        read: For such a module, if `train` was given one.
        device: Such as "cpu" or "cuda:1". By default a GPU, if there is one.
        draws: The number of draws on each axis that is random, in place of the method's.
        precision: "float32", "int8", or "auto", which takes int8 on a CPU if that passed the run's check.

    Returns:
        The model, with the calibrators that were fitted after its training.

    Examples:
        >>> denseuq.load("runs/md", device="cpu", draws=30)
        <denseuq.Predictor: md for binary, on cpu>
    """
    from denseuq.methods.modules.building import given_module

    target = None if device is None else as_device(device)
    draws = as_draws(draws)
    folder = run_folder(as_path(run, "run"))
    if not isinstance(read_description(folder).settings.network.encoder, OwnModule):
        if module is not None or read is not None:
            raise InputError(f"{folder}: holds one of our networks; leave module and read out")
        if target and target.type not in ("cpu", "cuda"):
            raise InputError(f'our networks run on "cpu" or "cuda", not on {target}')
    given = None if module is None else given_module(module, as_read(read))
    predictor = Predictor(folder, target, given, as_text(precision, "precision"))
    if draws:
        predictor.in_torch.set_draws(draws)
    return predictor.loaded()
