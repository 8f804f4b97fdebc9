"""denseuq export: a run as one ONNX file."""

from pathlib import Path

from denseuq.config.recipe import NetworkSettings
from denseuq.data.images import Size
from denseuq.engine.description import read_description, run_folder
from denseuq.errors import InputError
from denseuq.export.cache import int8_model
from denseuq.export.onnx_backend import FORMAT
from denseuq.export.precision import is_int8, why_not_exportable
from denseuq.files import atomic

SMALLEST_SIDE = 16


def export(run: Path, out: Path, precision: str = "auto", size: Size | None = None) -> tuple[Size, bool]:
    """Write the file. Return the size of the images that it takes, and whether it is in int8."""
    run = run_folder(run)
    settings = read_description(run).settings
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise InputError(f"--out {out}: name a file that ends in .onnx")
    if out.exists() and FORMAT.encode() not in out.read_bytes():
        raise InputError(f"{out}: exists, and is no earlier export; name another file")
    if reason := why_not_exportable(settings):
        cure = (
            "use denseuq predict" if settings.network.scans else "train another method, such as md, cvae or distilled"
        )
        raise InputError(f"{run}: {reason}; {cure}")
    size = _size(settings.network, size)
    int8 = is_int8(run, precision)

    from denseuq.export.recording import exported

    content = int8_model(run) if int8 else exported(run, size, int8=False)
    with atomic(out) as partial:
        partial.write_bytes(content)
    return size, int8


def _size(network: NetworkSettings, given: Size | None) -> Size:
    """Return the size to export at. Only a network that restores images takes any, up to that of its tiles."""
    own = network.size or (network.tile and (network.tile, network.tile))
    if not (size := given or own):
        raise InputError("this network has no size of its own; give --size HEIGHT WIDTH")
    if (network.size or network.decoder) and own and size != own:
        raise InputError(f"this network takes images of {own[0]}x{own[1]} pixels; leave --size out")
    if min(size) < SMALLEST_SIDE or (own and max(size) > max(own)):
        raise InputError(
            f"each side of --size must be at least {SMALLEST_SIDE}" + (f" and at most {own[0]}" if own else "")
        )
    return size
