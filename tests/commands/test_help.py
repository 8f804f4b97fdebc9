"""`--help` groups the commands by job."""

import re

from typer.main import get_command
from typer.testing import CliRunner

from denseuq.cli import JOBS, app


def test_every_command_is_listed_once_under_a_job():
    listed = [name for names in JOBS.values() for name in names]
    assert sorted(listed) == sorted(get_command(app).commands)
    sections = [section.partition(":\n") for section in CliRunner().invoke(app, ["--help"]).output.split("\n\n")]
    printed = {job: tuple(re.findall(r"^  (\S+)", rows, re.MULTILINE)) for job, _, rows in sections if job in JOBS}
    assert printed == JOBS
