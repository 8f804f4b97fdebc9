"""Classes are trained with cross-entropy (Eq. 8), and a soft IoU in which each class counts alike.

On a large image the loss reads a grid of pixels that moves at each step, which keeps its memory modest.
"""

import math

import torch
from torch import Tensor

from denseuq.config.recipe import Training
from denseuq.errors import InputError
from denseuq.tasks.objective import Objective, PixelLoss, TargetBatch, bounded_logits, smoothing_share, under_noise
from denseuq.uncertainty.decomposition import Draw

CLASS_AXIS = -3
# A step's loss reads about this many logits of an image, but no fewer than about this many pixels.
MOST_LOGITS = 2**18
FEWEST_PIXELS = 10_000


def _of_true_class(per_class: Tensor, values: Tensor) -> Tensor:
    """Return at each pixel the entry of `per_class` for the target's class."""
    numbers = values.long().expand(*per_class.shape[:CLASS_AXIS], *values.shape[CLASS_AXIS:])
    return per_class.gather(CLASS_AXIS, numbers)


class ClassLoss(Objective):
    resampling = "nearest"

    def target_values(self, stored: Tensor) -> Tensor:
        return stored[:, None].float()

    def pixel_loss(self, output: Tensor, values: Tensor) -> Tensor:
        return -_of_true_class(output.log_softmax(CLASS_AXIS), values)

    def chosen_pixel_loss(self, training: Training) -> PixelLoss:
        if not (training.label_smoothing or training.guided_smoothing):
            return self.pixel_loss

        def smoothed(output: Tensor, values: Tensor) -> Tensor:
            log_p = output.log_softmax(CLASS_AXIS)
            classes = output.shape[CLASS_AXIS]
            share = smoothing_share(training, lambda: -(log_p.exp() * log_p).sum(CLASS_AXIS, keepdim=True), classes)
            return -torch.lerp(_of_true_class(log_p, values), log_p.mean(CLASS_AXIS, keepdim=True), share)

        return smoothed

    def loss_pixels(self, output: Tensor, target: TargetBatch) -> tuple[Tensor, TargetBatch]:
        """Keep a grid of pixels at a random offset. Neighbours say much the same, and many classes fill the memory."""
        wanted = max(MOST_LOGITS / self.channels, FEWEST_PIXELS)
        stride = round(math.sqrt(output[0, 0].numel() / wanted))
        if stride <= 1:
            return output, target
        rows, columns = (slice(start, None, stride) for start in torch.randint(stride, (2,)).tolist())
        return output[..., rows, columns], TargetBatch(*(plane[..., rows, columns] for plane in target))

    def loss(self, output: Tensor, target: TargetBatch, pixel_loss: PixelLoss, training: Training) -> Tensor:
        cross_entropy = target.mean_of(pixel_loss(output, target.values))
        return cross_entropy + training.structure_weight * self._iou_loss(output, target)

    def _iou_loss(self, output: Tensor, target: TargetBatch) -> Tensor:
        """Return 1 - soft IoU over the whole batch, averaged over the classes that it holds."""
        p = output.softmax(CLASS_AXIS) * target.labelled
        numbers = target.values.long().ravel()
        zeros = p.new_zeros(self.channels)
        true = zeros.index_add(0, numbers, target.labelled.ravel())
        intersection = zeros.index_add(0, numbers, _of_true_class(p, target.values).ravel())
        iou = (intersection + 1) / (p.sum((0, 2, 3)) + true - intersection + 1)
        return ((1 - iou) * (true > 0)).sum() / (true > 0).sum().clamp_min(1)

    def output_picture(self, output: Tensor) -> Tensor:
        return output.softmax(CLASS_AXIS)

    def target_picture(self, target: TargetBatch) -> Tensor:
        classes = torch.arange(self.channels, device=target.values.device)[:, None, None]
        return self.blank_unlabelled(target, target.values == classes)

    def prediction(self, output: Tensor, variance: Tensor | None = None) -> Draw:
        return Draw(under_noise(output, variance).softmax(CLASS_AXIS).movedim(CLASS_AXIS, -1))

    def sample_of(self, output: Tensor) -> Tensor:
        return output.max(CLASS_AXIS).indices.to(torch.uint8 if output.shape[CLASS_AXIS] <= 256 else torch.int16)

    def checked_module_output(self, output: Tensor) -> Tensor:
        """Return the bounded logits. Their channels say how many classes there are, unless the task does."""
        if output.shape[1] < 2:
            raise InputError(f"{self.task.name} needs a logit for each class, and the module gives one; try binary")
        return bounded_logits(super().checked_module_output(output) if self.task.labels.num_classes else output)
