import pytest
from project import Project


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """The small study, run once outside Git. Tests that change it take `project`."""
    project = Project.create(tmp_path_factory.mktemp("finished") / "a study")
    project.run("snakemake")
    return project


@pytest.fixture
def project(finished, tmp_path):
    return finished.copy(tmp_path / "project")
