"""This stage downloads a pretrained encoder, and notes its hash."""

from importlib import import_module

from denseuq.config.recipe import MidasEncoder, PretrainedEncoder
from denseuq.files import write_json
from denseuq.study.job import Work


def run(work: Work) -> None:
    if work.params["kind"] == "midas":
        settings: MidasEncoder | PretrainedEncoder = MidasEncoder(**work.params)
    else:
        # A branch such as `main` moves. Fetching again must give the commit that earlier results rest on.
        revision = work.facts.get("pretrained", work.params)["revision"]
        settings = PretrainedEncoder(**work.params | {"revision": revision})
    identity = import_module(f"denseuq.networks.encoders.{settings.kind}").fetch(settings)
    write_json(work.outputs["encoder"], identity.plain())
    work.facts["pretrained"] = identity.summary
