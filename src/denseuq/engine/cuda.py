"""Whether torch can use a GPU, and what to do if it cannot."""

import os
import shutil
import subprocess
import warnings

from denseuq.errors import InputError

BUILDS = "https://pytorch.org/get-started/locally"


def require_a_usable_gpu() -> None:
    """Raise if this machine has a GPU that torch cannot use, since a training on the CPU may take a hundred days."""
    if _has_a_visible_gpu() and (cause := why_unusable()):
        raise InputError(
            f"this machine has a GPU that cannot be used: {cause}. To use the CPU, set CUDA_VISIBLE_DEVICES to "
            'nothing, as in: export CUDA_VISIBLE_DEVICES=""'
        )


def _has_a_visible_gpu() -> bool:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not shutil.which("nvidia-smi"):
        return False
    done = query("uuid")
    # After an update of the driver and before a restart, the GPU is there and nvidia-smi cannot list it.
    return "mismatch" in done.stdout + done.stderr if done.returncode else bool(done.stdout.strip())


def why_unusable() -> str | None:
    """Return why torch cannot use a GPU, with the cure. Torch itself would fall back on the CPU without a word."""
    import torch  # only now, since a study asks about its GPU before it runs any network

    build = f"torch {torch.__version__}"
    if not torch.version.cuda:
        return f"{build} was built without CUDA. Install a CUDA build of it, as {BUILDS} shows"
    with warnings.catch_warnings(action="ignore"):
        try:
            torch.cuda.init()
        except RuntimeError as error:
            if (driver := _driver_version()) is None:
                return (
                    "nvidia-smi finds no GPU here. Run on a node that has one, in a container pass --nv, and after "
                    "an update of the driver restart the machine"
                )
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
    done = query("driver_version")
    return None if done.returncode else next(iter(done.stdout.split()), None)


def query(field: str) -> subprocess.CompletedProcess[str]:
    """Ask nvidia-smi for these fields of each GPU."""
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader,nounits"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def _gist(error: RuntimeError) -> str:
    return str(error).partition("\n")[0].partition(". ")[0]
