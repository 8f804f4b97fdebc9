"""This stage downloads a pretrained encoder, and notes its hash."""

from importlib import import_module

from pydantic import TypeAdapter

from denseuq.config.recipe import Published
from denseuq.files import write_json
from denseuq.study.job import Work


def run(work: Work) -> None:
    params = dict(work.params)
    if "revision" in params:
        # A branch such as `main` moves. Fetching again must give the commit that earlier results rest on.
        params["revision"] = work.facts.get("pretrained", params)["revision"]
    settings: Published = TypeAdapter(Published).validate_python(params)
    identity = import_module(f"denseuq.networks.encoders.{settings.kind}").fetch(settings)
    write_json(work.outputs["encoder"], identity.plain())
    work.facts["pretrained"] = identity.summary
