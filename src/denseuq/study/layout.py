"""The layout says where a study's files go. The rules under workflow/ must spell out the same paths."""

import csv
import gzip
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from denseuq.errors import InputError
from denseuq.provenance.hashing import Hasher, digest_of
from denseuq.provenance.publication import Publication, read_publication
from denseuq.provenance.record import Record, RecordedInput, read_record
from denseuq.study.job import TEMPORARY

if TYPE_CHECKING:
    from denseuq.config.params import Params

PARAMS_FILE = Path("params.yaml")
STATE = Path(".snakemake", "denseuq")
HASHER = Hasher(STATE / "hashes")
SUMMARIES = ("tables", "figures", "report")
MEASUREMENTS = ("evaluate", "probe")  # the stages that write statistics
GALLERY = "gallery of "  # before a job's id, where the report takes two of its outputs
# Once a job of these stages is published, it never runs again. Caches are rebuilt for the jobs that need them.
PUBLISHED_ONCE = ("manifest", "train", "calibrate", *MEASUREMENTS)
STAGES = (
    *("download", "generate", "weights", "prepare", "superpixels", "leaks", "manifest", "corrupt", "encode"),
    *("withhold", "train", "calibrate", *TEMPORARY, *MEASUREMENTS, *SUMMARIES),
)
FOLDERS = {"folder", "run", "tables", "figures", "plots"}  # among the outputs


@dataclass(frozen=True)
class Layout:
    study: str
    cache_root: Path = Path("cache")
    keep_maps: bool = False

    @classmethod
    def of(cls, params: "Params") -> Self:
        """Return the chosen study's layout. In a cache outside the project, each project has a folder of its own."""
        project = Path.cwd().resolve()
        cache = params.cache
        if not cache.resolve().is_relative_to(project):
            cache /= f"project-{digest_of(str(project))[:12]}"
        return cls(params.study, cache, params.keep_maps)

    @property
    def results(self) -> Path:
        return Path("results", self.study)

    @property
    def cache(self) -> Path:
        return self.cache_root / self.study

    def outputs(self, stage: str, name: str = "{name}") -> dict[str, Path]:
        """Return a job's outputs by role or, with the default `name`, their patterns."""
        results = self.results
        cache = self.cache
        return {
            "download": {"receipt": cache / "downloads" / f"{name}.json"},
            "leaks": {"leaks": cache / "leaks" / f"{name}.json"},
            "generate": {"folder": Path("data", "generated", self.study, name)},
            "weights": {"encoder": cache / "encoders" / f"{name}.json"},
            "prepare": {"prepared": cache / "prepared" / f"{name}.npz"},
            "superpixels": {"references": cache / "references" / f"{name}.npz"},
            "manifest": {"manifest": results / "manifests" / f"{name}.csv.gz"},
            "corrupt": {"prepared": cache / "shifted" / f"{name}.npz"},
            "encode": {"features": cache / "features" / f"{name}.npz"},
            "withhold": {"prepared": cache / "withheld" / f"{name}.npz"},
            "train": {"run": results / "runs" / name},
            "calibrate": {"calibration": results / "runs" / f"{name}.calibration.json"},
            "infer": {"moments": cache / "moments" / f"{name}.npz"},
            "decompose": {"maps": (results if self.keep_maps else cache) / "maps" / f"{name}.all.npz"},
            "evaluate": {
                "statistics": results / "statistics" / f"{name}.npz",
                "gallery": results / "maps" / f"{name}.gallery.npz",
            },
            "probe": {"statistics": results / "statistics" / "experiments" / f"{name}.npz"},
            "tables": {
                "metrics": results / "metrics.csv",
                "headline": results / "metrics.json",
                "settings": results / "config.yaml",
                "tables": results / "tables",
            },
            "figures": {"figures": results / "figures"},
            "report": {"report": results / "report.html", "plots": results / "plots"},
        }[stage]

    def job_writing(self, stage: str, path: Path) -> str:
        """Return the id of the job that has `path` as its first output."""
        pattern = next(iter(self.outputs(stage).values()))
        before, named, after = str(pattern).rpartition("{name}")
        name = str(path).removeprefix(before).removesuffix(after) if named else "all"
        if path != next(iter(self.outputs(stage, name).values())):
            raise InputError(f"rule {stage} names the output {path}, but its job writes {pattern}")
        return f"{stage}/{name}"

    def is_kept(self, stage: str) -> bool:
        """Return whether the stage's outputs are results, and not caches or temporary files."""
        if stage == "decompose":
            return self.keep_maps
        return stage in ("generate", *PUBLISHED_ONCE, *SUMMARIES)

    def progress(self, identity: str) -> Path:
        """Return where a job saves what it has done. Other settings, code or data have another identity."""
        return self.cache / "checkpoints" / identity[:12]

    def log(self, job_id: str) -> Path:
        return Path("logs", self.study, f"{job_id}.log")

    def live(self, name: str) -> Path:
        """Return the file in which a training reports its progress."""
        return Path("logs", self.study, "live", f"{name}.json")

    def live_files(self) -> list[Path]:
        return sorted(self.live("any").parent.glob("**/[!.]*.json"))

    @property
    def publication_path(self) -> Path:
        return self.results / "published.json"

    @property
    def readme(self) -> Path:
        return self.results / "README.md"

    def publication(self) -> Publication:
        return read_publication(self.publication_path)

    @property
    def provenance(self) -> Path:
        return self.results / "provenance"

    def record_path(self, job_id: str) -> Path:
        return self.provenance / f"{job_id}.json"

    def record(self, job_id: str) -> Record | None:
        return read_record(self.record_path(job_id))

    def records(self, *stages: str) -> list[Record]:
        """Return the latest record of each job of these stages, or of all."""
        paths = sorted(path for stage in stages or STAGES for path in self.provenance.glob(f"{stage}/**/[!.]*.json"))
        return [record for record in map(read_record, paths) if record]

    def earlier_record_path(self, job_id: str, commit: str) -> Path:
        """Return where a cache's published record goes when the cache is rebuilt."""
        return self.record_path(job_id.replace("/", f"@{commit[:7]}/", 1))


def read_manifest(path: Path) -> list[list[str]]:
    """Return a manifest's rows, header first. Each holds an image's name, its side of the split and two hashes."""
    return list(csv.reader(io.StringIO(gzip.decompress(path.read_bytes()).decode(), newline="")))


class History:
    """The history holds all of a study's records, and leads from each input to the job that made it."""

    def __init__(self, layout: Layout) -> None:
        self.latest = {record.job: record for record in layout.records()}
        self.earlier = layout.records("*@*")  # the published records of the caches that have been rebuilt since

    def producer_of(self, used: RecordedInput) -> Record | None:
        """Return the record of the job that made this input, or None if that record is gone or the input is raw."""
        if used.producer not in self.latest:
            return None
        builds = [*(record for record in self.earlier if record.job == used.producer), self.latest[used.producer]]
        alike = [record for record in builds if record.identity_of(used.path) == used.identity]
        return max(alike, key=lambda record: record.wrote(used.sha256), default=None)

    def behind(self, record: Record) -> Iterator[Record]:
        """Yield a record, and those of all the jobs that its result was made from."""
        yield record
        for used in record.inputs.values():
            if producer := self.producer_of(used):
                yield from self.behind(producer)

    def data_hashes(self, records: Iterable[Record]) -> dict[str, str]:
        """Return the hash of each raw data set behind these jobs."""
        readers = (found for record in records for found in self.behind(record) if "data" in found.inputs)
        return {str(reader.labels["dataset"]): reader.inputs["data"].sha256 for reader in readers}

    def of_run(self, train: Record) -> list[Record]:
        """Return the records of a training and of the jobs that used its network."""
        return [record for record in self.latest.values() if record.mlflow == train.mlflow]
