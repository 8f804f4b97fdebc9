import functools
import shutil

import pytest
import scipy.linalg  # noqa: F401  (so that its own BLAS is limited too)
import torch
from hypothesis import settings
from support import SCENE_KINDS, prepare_folder, small_runs, task_for
from threadpoolctl import threadpool_limits

from denseuq.config.study import Scenes
from denseuq.data.scenes import write_scenes
from denseuq.training.folder import train_run

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")
# The test networks are so small that a second thread only waits.
torch.set_num_threads(1)
threadpool_limits(1)


@pytest.fixture(scope="session", autouse=True)
def _a_cache_of_their_own(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that no worker ends up alone with one."""
    items.sort(key=lambda item: item.path.parent.name != "workflow")


@pytest.fixture(scope="session")
def scenes_for(tmp_path_factory):
    """scenes_for(task) is a folder of scenes. They lie prepared beside it."""

    @functools.cache
    def make(task, count=20, seed=7):
        folder = tmp_path_factory.mktemp("data") / "scenes"
        write_scenes(Scenes(kind=SCENE_KINDS[task], count=count, seed=seed, side=48), folder)
        prepare_folder(folder, folder.parent / "prepared.npz", task)
        return folder

    return make


@pytest.fixture(scope="session")
def scenes(scenes_for):
    return scenes_for("sod")


@pytest.fixture(scope="session")
def prepared(scenes):
    return scenes.parent / "prepared.npz"


@pytest.fixture(scope="session")
def trained(scenes_for, tmp_path_factory):
    """trained(method) is the folder of a small run, made once."""

    @functools.cache
    def run(method, *changes, task="sod", count=20):
        out = tmp_path_factory.mktemp("runs") / method
        train_run(scenes_for(task, count), out, small_runs(method, *changes, task=task), task_for(task).labels)
        return out

    return run


@pytest.fixture(scope="session")
def vit(tmp_path_factory):
    """A folder with a miniature DINOv2, which stands in for the published one."""
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("vit")
    config = Dinov2Config(hidden_size=16, num_hidden_layers=4, num_attention_heads=2, patch_size=8, image_size=32)
    Dinov2Model(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def frozen(vit):
    """Changes that give the demo recipe the shape of the laptop one."""
    return (
        f"network.encoder={{kind: pretrained, name: {vit}, layers: [1, 2, 3, 4], frozen: true}}",
        "network.decoder={kind: tokens, width: 16}",
    )


@pytest.fixture
def browse():
    """browse(file) is a page that may load nothing but the scripts in its own folder, and must raise no error."""
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page, faults = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True), []
        page.on("pageerror", lambda error: faults.append(error))
        allowed = []

        def note(request):
            if not (request.is_navigation_request() or request.url.startswith(tuple(allowed))):
                faults.append(request.url)

        page.on("request", note)

        def opened(file):
            allowed.append(file.with_name(f"{file.stem}_files").as_uri())
            page.goto(file.as_uri())
            return page

        yield opened
        assert faults == []
