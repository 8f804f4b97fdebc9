"""The tests take the code blocks of the manual from here, and run them as they are written."""

import re

from support import ROOT


def blocks_of(page, heading, language=r"\w+"):
    """Return the code blocks that stand between a heading of a page and the next one."""
    text = (ROOT / page).read_text("utf-8")
    _, section = re.split(rf"(?m)^#+ {re.escape(heading)}\n", text)
    return re.findall(rf"(?s)```{language}\n(.*?)```", section.partition("\n##")[0])
