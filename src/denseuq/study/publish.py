"""denseuq publish: pin a study's results to the commit that is checked out."""

from denseuq.errors import InputError
from denseuq.provenance.environment import git_state
from denseuq.study.layout import Layout
from denseuq.study.verify import verify


def publish(study: str) -> str:
    """Returns that commit. Results that were pinned before stay with theirs."""
    git, layout = git_state(), Layout(study)
    if git is None or git.dirty:
        raise InputError("a study is pinned to a commit; commit the code and params.yaml to Git first")
    if problems := verify(study, publishing=True).problems:
        raise InputError(f"{layout.results} cannot be published; its first problem is {problems[0]}")
    layout.publication().renewed(layout.records(), git.commit).save(layout.publication_path)
    return git.commit
