"""Whether torch can use a GPU, and what to do if it cannot."""

import shutil
import subprocess
import warnings

import torch

BUILDS = "https://pytorch.org/get-started/locally"


def why_unusable() -> str | None:
    """The cause and its cure. Torch itself would fall back on the CPU, or fail with neither."""
    build = f"torch {torch.__version__}"
    if not torch.version.cuda:
        return f"{build} was built without CUDA. Install a CUDA build of it, as {BUILDS} shows"
    with warnings.catch_warnings(action="ignore"):
        try:
            torch.cuda.init()
        except RuntimeError as error:
            if (driver := _driver_version()) is None:
                return "nvidia-smi finds no GPU here. Run on a node that has one, and in a container pass --nv"
            return (
                f"{build}, for CUDA {torch.version.cuda}, cannot start under driver {driver} ({_gist(error)}). "
                f"Install a build for the CUDA version that nvidia-smi prints, as {BUILDS} shows"
            )
        try:
            torch.ones(1, device="cuda").add_(1).item()
        except RuntimeError as error:
            major, minor = torch.cuda.get_device_capability()
            return (
                f"{build} cannot compute on the {torch.cuda.get_device_name()}, an sm_{major}{minor} ({_gist(error)}). "
                f"It has code for {', '.join(torch.cuda.get_arch_list())}. "
                f"Use such a GPU that is free, or install a build for an older CUDA, as {BUILDS} shows"
            )
    return None


def _driver_version() -> str | None:
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    done = subprocess.run(query, capture_output=True, text=True, check=False)
    return None if done.returncode else next(iter(done.stdout.split()), None)


def _gist(error: RuntimeError) -> str:
    return str(error).partition("\n")[0].partition(". ")[0]
