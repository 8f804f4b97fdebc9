"""This module bounds the GPU memory that a job needs, from its settings alone, since Snakemake asks before it runs.

The bounds are for float32, and a test holds them above the counted tensors of a step. A job whose network has no bound
here takes a whole card.
"""

import math

from denseuq.config.method import DecoderWeights, PluginWeights, ViewWeights
from denseuq.config.run import RunSettings
from denseuq.study.graph import Graph
from denseuq.study.job import Job
from denseuq.tasks.registry import task_of

FIXED_MB = 2000  # for CUDA itself, cuDNN's workspace, and the weights of a small network
RESNET_MB = 2000  # for its weights with Adam's moments, or for those of an ensemble
# What a training step holds for each pixel of an image, in bytes. Most grow with a network's width.
ENCODER_BYTES_PER_CHANNEL = {"tiny": 24, "unet": 64, "slim": 24, "resnet": 40}
CACHED_FEATURE_BYTES = 1000
DECODER_BYTES_PER_CHANNEL = {"midas": 12, "unet": 64, "light": 12, "tokens": 12, "fine": 12}
BYTES_PER_OUTPUT = 300
# A method with z, a refinement or a teacher decodes several draws, and may have networks of its own.
FURTHER_PASSES = 2
SAMPLING_BYTES = 8 * 8192  # for each pixel of an image: room for eight draws or images at once


def needed_mb(graph: Graph, job: Job) -> int | None:
    """Return the most megabytes that a job which runs a network needs, or None if that is unknown."""
    if job.stage == "encode":
        return None
    run = graph.settings(*(job.labels[key] for key in ("task", "variant", "method", "seed")))
    per_pixel = training_bytes_per_pixel(run, has_features="features" in job.inputs)
    if per_pixel is None:
        return None
    network = run.network
    if job.stage == "train":
        images = min(run.training.micro_batch or run.training.batch_size, run.training.batch_size)
        needed = images * math.prod(run.training.patch or network.size or ()) * per_pixel
    else:
        needed = math.prod(network.size or (network.tile or 0,) * 2) * max(SAMPLING_BYTES, 2 * per_pixel)
    return FIXED_MB + RESNET_MB * (network.encoder.kind == "resnet") + math.ceil(needed / 2**20)


def training_bytes_per_pixel(run: RunSettings, *, has_features: bool) -> int | None:
    """Return the most bytes that a training step holds for each pixel, or None if that is unknown."""
    encoder = run.network.encoder
    method = run.method
    if isinstance(method.weights, PluginWeights):
        return None
    if encoder.kind in ENCODER_BYTES_PER_CHANNEL:
        trunk = ENCODER_BYTES_PER_CHANNEL[encoder.kind] * getattr(encoder, "width", 0)
    elif has_features and not (isinstance(method.weights, ViewWeights) or run.training.pseudo_labels):
        trunk = CACHED_FEATURE_BYTES  # the encoder, which may have any size, is then never loaded
    else:
        return None
    decoder = run.network.decoder
    outputs = task_of(run.task, run.labels).channels
    if method.latent and not method.latent.enters_the_decoder:
        outputs *= 1 + method.latent.size
    head = (DECODER_BYTES_PER_CHANNEL[decoder.kind] * decoder.width if decoder else trunk) + BYTES_PER_OUTPUT * outputs
    heads = method.weights.members if isinstance(method.weights, DecoderWeights) else 1
    passes = 1 + FURTHER_PASSES * bool(method.latent or method.refinement or method.taught)
    return trunk + heads * passes * head
