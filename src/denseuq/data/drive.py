"""Google Drive answers for a large file with a form, which says that it could not scan it for viruses."""

from html.parser import HTMLParser
from urllib.parse import urlencode, urljoin


class _Form(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.action: str | None = None
        self.fields: dict[str, str] = {}

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        if tag == "form" and given.get("id") == "download-form":
            self.action = given.get("action")
        elif tag == "input" and self.action and given.get("type") == "hidden" and "name" in given:
            self.fields[given["name"]] = given.get("value", "")


def confirmed_address(page: str, url: str) -> str | None:
    """Where the page's "Download anyway" leads, if it has one."""
    form = _Form()
    form.feed(page)
    return form.action and f"{urljoin(url, form.action)}?{urlencode(form.fields)}"
