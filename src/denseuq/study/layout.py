"""Where a study's files go. The rules under workflow/ spell out the same paths, and are held to these."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from denseuq.errors import InputError
from denseuq.provenance.hashing import digest_of
from denseuq.provenance.publication import Publication, read_publication
from denseuq.provenance.record import Record, read_record

if TYPE_CHECKING:
    from denseuq.config.params import Params

PARAMS_FILE = Path("params.yaml")
STATE = Path(".snakemake", "denseuq")
HASH_MEMO = STATE / "hashes"
SUMMARIES = ("tables", "figures", "report")
MEASUREMENTS = ("evaluate", "probe")  # the stages that write statistics
GALLERY = "gallery of "  # before a job's id, where the report takes two of its outputs
TEMPORARY = ("infer", "decompose")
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
        """Other projects may use a cache that lies outside this one, so there each has a folder of its own."""
        project, cache = Path.cwd().resolve(), params.cache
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
        """With the default `name`, their patterns."""
        results, cache = self.results, self.cache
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
        """The id of the job that has `path` as its first output."""
        pattern = next(iter(self.outputs(stage).values()))
        before, named, after = str(pattern).rpartition("{name}")
        name = str(path).removeprefix(before).removesuffix(after) if named else "all"
        if path != next(iter(self.outputs(stage, name).values())):
            raise InputError(f"rule {stage} names the output {path}, but its job writes {pattern}")
        return f"{stage}/{name}"

    def is_kept(self, stage: str) -> bool:
        return stage in ("generate", "manifest", "train", "calibrate", *MEASUREMENTS, *SUMMARIES) or (
            stage == "decompose" and self.keep_maps
        )

    def log(self, job_id: str) -> Path:
        return Path("logs", self.study, f"{job_id}.log")

    def live(self, name: str) -> Path:
        return Path("logs", self.study, "live", f"{name}.json")

    def live_files(self) -> list[Path]:
        return sorted(self.live("any").parent.glob("**/[!.]*.json"))

    @property
    def publication_path(self) -> Path:
        return self.results / "published.json"

    def publication(self) -> Publication:
        return read_publication(self.publication_path)

    def record_path(self, job_id: str) -> Path:
        return self.results / "provenance" / f"{job_id}.json"

    def record(self, job_id: str) -> Record | None:
        return read_record(self.record_path(job_id))

    def records(self, stage: str = "*") -> list[Record]:
        paths = sorted(self.results.glob(f"provenance/{stage}/**/[!.]*.json"))
        return [record for record in map(read_record, paths) if record]
