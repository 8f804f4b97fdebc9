"""The model that `load`, `wrap` and `train` give."""

import math
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, tee
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import nn

from denseuq.arguments import Place, as_device, as_draws, as_path, as_read, as_seed, as_text, as_whole_number
from denseuq.config.recipe import OwnModule
from denseuq.data.findings import Findings
from denseuq.data.pixels import MOST_VALUES
from denseuq.data.target import Target
from denseuq.engine.description import Use, read_description
from denseuq.engine.estimator import Estimator
from denseuq.engine.picture import Picture
from denseuq.engine.shipped import run_folder
from denseuq.errors import InputError
from denseuq.evaluation.in_memory import TargetReader
from denseuq.export.runtime import SEED
from denseuq.guarantees.fitting import Predicted, Request, fit_guarantee
from denseuq.guarantees.guarantee import Guarantee, as_guarantee
from denseuq.io.destination import Destination
from denseuq.io.examples import Example, Examples, of_batches, of_folder, open_held_out
from denseuq.io.pictures import Images, each_of, is_batch, is_in_range, pictures_of
from denseuq.methods.modules.building import given_module
from denseuq.methods.modules.outputs import Read
from denseuq.predicting import review_entry, review_of
from denseuq.tasks.registry import task_of
from denseuq.tasks.scoring import ScoringOptions
from denseuq.training.calibration import IMAGES, fit_calibration
from denseuq.training.novelty import NoveltyFit
from denseuq.uncertainty.maps import MOST_SAMPLES, SAMPLES, Maps, Origin, Planes, PredictionSource, planes_of, stacked


class Predictor:
    """A model that gives uncertainty maps. `load`, `wrap` and `train` each make one.

    Attributes:
        task: The name of its task, such as "binary".
        method: The name of its method, such as "md".

    Examples:
        >>> model = denseuq.load("runs/md")
        >>> model.task, model.method
        ('binary', 'md')
    """

    def __init__(self, estimator: Estimator) -> None:
        if not isinstance(estimator, Estimator):
            raise InputError("make a model with denseuq.load, denseuq.wrap or denseuq.train")
        self._estimator, self._has_seen_other_ranges = estimator, False
        # Both are loaded now, since the run's folder may change or go.
        settings, _ = estimator.loaded.model.settings, estimator.compiled_for(SEED)
        self.task, self.method = settings.task, settings.method_name

    def __repr__(self) -> str:
        return f"<denseuq.Predictor: {self.method} for {self.task}, on {self._estimator.loaded.device.target}>"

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
                images of more than 8 bits reads files and arrays through its stored window.
            seed: The same seed gives the same draws.
            calibrator: "smoothing", "temperature", "logit" or "dense" for masks and classes, and else "variance".
            draws: The number of draws for this call, in place of the model's.
            guarantee: From `conformalize`, or its file. The maps then hold its sets.

        Returns:
            Maps of float32 arrays shaped (height, width), at the image's size. `mean` has a last axis for classes
            or colours. A batch adds a first axis or, if its images differ in size, gives a list for each map.

        Examples:
            >>> model = denseuq.load("runs/md")
            >>> model.predict("photo.png", calibrator="temperature").epistemic.shape
            (48, 48)
            >>> model.predict(torch.rand(5, 3, 40, 60), draws=4).total.shape
            (5, 40, 60)
        """
        estimator, seed = self._estimator, as_seed(seed)
        self._require(calibrator)
        guarantee = None if guarantee is None else as_guarantee(guarantee)
        with estimator.loaded.drawing(as_draws(draws)):
            pictures, each = zip(*estimator.maps(self._read(image), seed), strict=True)
            name = estimator.name_with(calibrator, seed)
        calibrated = [estimator.calibrated(maps, calibrator) for maps in each]
        scale = estimator.scale_with(calibrator)
        pixels, seen = [picture.pixels for picture in pictures], list(map(estimator.has_seen, pictures))
        origin = Origin(estimator.task, pixels, name, scale, estimator.window, seen)
        maps = (stacked(calibrated) if is_batch(image) else calibrated[0]).with_origin(origin)
        return guarantee.apply(maps) if guarantee else maps

    def draws(self, image: Images, count: int = SAMPLES, seed: int = 0) -> np.ndarray:
        """Give whole and equally likely answers.

        A method with fewer draws than `count` repeats them, so `base` gives the same answer each time.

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
        count, seed = as_whole_number(count, "the number of samples", 1, MOST_SAMPLES), as_seed(seed)
        pictures = list(self._read(image))
        if len({picture.size for picture in pictures}) > 1:
            raise InputError("these images differ in size; draw for one at a time")
        if count * len(pictures) * math.prod(pictures[0].size) > MOST_VALUES:
            raise InputError(f"{count} samples of this image exceed {MOST_VALUES:,} pixels; ask for fewer")
        drawn = [self._estimator.loaded.samples(picture, count, seed) for picture in pictures]
        return np.stack(drawn) if is_batch(image) else drawn[0]

    def calibrate(self, data: Place | Iterable[tuple[object, object]]) -> Self:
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
        estimator, model = self._estimator, self._estimator.loaded.model
        learns_novelty = estimator.is_wrapped and model.settings.network.has_features
        novelty = NoveltyFit(model, estimator.loaded.device) if learns_novelty else None

        seen, trained_on = dict[str, Use](), list[str]()

        given = self._examples(data, IMAGES)

        def examples() -> Iterator[tuple[str, Planes, Target]]:
            for picture, maps, target in self._predicted(islice(given.each, IMAGES), 0):
                given.numbering.add(planes_of(maps), target)
                seen[estimator.image_digest(picture)] = "validation"
                if estimator.use_of(picture) in ("training", "unlabelled"):
                    trained_on.append(picture.name)
                if novelty:
                    novelty.add(estimator.loaded.inputs([picture]))
                yield picture.name, planes_of(maps), target

        calibration = fit_calibration(model.task, examples(), held_out=True)
        given.numbering.require_agreement()
        if not calibration.names:
            raise InputError(
                "there is nothing to calibrate: no target has a labelled pixel, or the model gives no variance, "
                "as one pass of a regression does; give labelled images, and try md or tta"
            )
        if trained_on:
            warnings.warn(
                f"the model was trained on {len(trained_on)} of these images, such as {trained_on[0]}, so the "
                "calibrators will leave it too confident; give images that it has not seen",
                stacklevel=2,
            )
        estimator.calibration, estimator.seen = calibration, seen | estimator.seen
        if novelty:
            model.novelty = novelty.fitted()
        return self

    def conformalize(
        self,
        data: Place | Iterable[tuple[object, object]],
        *,
        alpha: float,
        delta: float | None = None,
        adaptive: bool = False,
        calibrator: str | None = None,
    ) -> Guarantee:
        """Fit prediction sets that leave out at most `alpha` of the truth on average.

        Args:
            data: A data folder, of which the last split is used, or batches as for `calibrate`. Its images must not
                have trained or calibrated the model.
            alpha: The largest risk, such as 0.1.
            delta: As for `denseuq.conformalize`.
            adaptive: For masks, lower the threshold where the predicted object is small.
            calibrator: The one that you will give `predict`, if any.

        Returns:
            The guarantee, to give to `predict`. Print it to read its promise.

        Examples:
            >>> model = denseuq.load("runs/md")
            >>> model.predict("photo.png", guarantee=model.conformalize("more-data", alpha=0.2)).covered.shape
            (48, 48)
        """
        estimator, task, findings = self._estimator, self._estimator.task, Findings()
        request = Request.of(alpha, delta, adaptive, task)
        self._require(calibrator)
        examples, groups, numbering = self._examples(data, testing=True)

        def predictions() -> Iterator[Predicted]:
            name = estimator.name_with(calibrator, SEED)
            for picture, maps, target in self._predicted(examples, 0, calibrator):
                maker = PredictionSource(name, estimator.has_seen(picture), maps.is_unfamiliar)
                yield Predicted(picture.name, planes_of(maps), target, maker, groups.get(picture.name))

        guarantee = fit_guarantee(task, predictions(), request, findings, numbering)
        findings.report()
        return guarantee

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
        destination, review = Destination(as_path(out, "out")), review_of(self._estimator)
        destination.require_free([])
        scoring = self._estimator.task.scoring
        for picture, maps in self._estimator.maps(self._read(images), as_seed(seed)):
            review.add(review_entry(picture.name, maps, scoring, review.scored_by), picture.pixels, maps)
        review.write(*destination.review)
        return [entry.name for entry in review.ranked]

    def _read(self, images: object) -> Iterator[Picture]:
        estimator = self._estimator
        return self._watched(
            pictures_of(each_of(images), estimator.window, floats=estimator.loaded.model.is_user_module)
        )

    def _require(self, calibrator: object) -> None:
        if calibrator is not None:
            self._estimator.calibration.require(as_text(calibrator, "calibrator"))

    def _examples(self, data: object, limit: int | None = None, *, testing: bool = False) -> Examples:
        """Return the labelled images of a folder or of batches, with their classes numbered as this model's are."""
        estimator, model = self._estimator, self._estimator.loaded.model
        task, labels = task_of(model.task.name), model.task.labels
        if isinstance(data, str | os.PathLike):
            folder = open_held_out(Path(data), task, labels, estimator.depth_scale, limit, testing=testing)
            groups = {pair.name: pair.group for pair in folder.pairs}
            return Examples(of_folder(folder, estimator.window), groups, folder.targets.numbering_check())
        reader, groups = TargetReader(task, labels, Findings()), {}
        each = of_batches(data, reader, estimator.window, groups, floats=model.is_user_module)
        return Examples(each, groups, reader.numbering)

    def _predicted(
        self, examples: Iterable[Example], seed: int, calibrator: str | None = None
    ) -> Iterator[tuple[Picture, Maps[np.ndarray], Target]]:
        """The maps have their target's size."""
        scoring, findings, (for_maps, for_targets) = self._estimator.task.scoring, Findings(), tee(examples)
        predicted = self._estimator.maps(self._watched(picture for picture, _ in for_maps), seed)
        for (picture, raw), (_, target) in zip(predicted, for_targets, strict=True):
            maps = self._estimator.calibrated(raw, calibrator)
            for doubt in scoring.doubts(maps.mean, target.each()[0], ScoringOptions()):
                findings.warn(picture.name, doubt)
            yield picture, maps if picture.size == target.size else scoring.resize_maps(maps, target.size), target
        findings.report()

    def _watched(self, pictures: Iterable[Picture]) -> Iterator[Picture]:
        """A module is easily fed images that are normalised twice, or not at all."""
        own = self._estimator.settings.network.encoder
        normalises = isinstance(own, OwnModule) and (own.mean, own.std) != ((0,), (1,))
        for picture in pictures:
            if picture.values is None and self._has_seen_other_ranges:
                warnings.warn(
                    "this model was given tensors outside the range from 0 to 1, but files and uint8 images reach its "
                    "module within that range; give wrap the module's mean and std",
                    stacklevel=2,
                )
            elif picture.values is not None and not is_in_range(picture.values):
                if normalises:
                    raise InputError(
                        f"{picture.name} must run from 0 to 1, since the model applies mean and std itself"
                    )
                self._has_seen_other_ranges = True
            yield picture


def load(
    run: Place,
    *,
    module: nn.Module | Callable[[], nn.Module] | None = None,
    read: Read | None = None,
    device: str | torch.device | None = None,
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
    target, count = None if device is None else as_device(device), as_draws(draws)
    folder = run_folder(as_path(run, "run"))
    if not isinstance(read_description(folder).settings.network.encoder, OwnModule):
        if module is not None or read is not None:
            raise InputError(f"{folder}: holds one of our networks; leave module and read out")
        if target and target.type not in ("cpu", "cuda"):
            raise InputError(f'our networks run on "cpu" or "cuda", not on {target}')
    given = None if module is None else given_module(module, as_read(read))
    estimator = Estimator.of_run(folder, target, given, as_text(precision, "precision"))
    if count:
        estimator.loaded.set_draws(count)
    return Predictor(estimator)
