"""Where a study's files go. The Snakemake rules and the jobs both take their paths from here."""

from dataclasses import dataclass
from pathlib import Path

from denseuq.provenance.record import Record, read_record

PARAMS_FILE = Path("params.yaml")
STATE = Path(".snakemake", "denseuq")
HASH_MEMO = STATE / "hashes"
SUMMARIES = ("tables", "figures", "report")
MEASUREMENTS = ("evaluate", "probe")  # the stages that write statistics
GALLERY = "gallery of "  # before a job's id, where the report takes two of its outputs
TEMPORARY = ("infer", "decompose")


@dataclass(frozen=True)
class Layout:
    study: str
    cache_root: Path = Path("cache")
    keep_maps: bool = False

    @property
    def results(self) -> Path:
        return Path("results", self.study)

    @property
    def cache(self) -> Path:
        return self.cache_root / self.study

    def outputs(self, stage: str, name: str = "{name}") -> dict[str, Path]:
        """With the default `name`, the patterns of the stage's rule."""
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

    def record_path(self, job_id: str) -> Path:
        return self.results / "provenance" / f"{job_id}.json"

    def record(self, job_id: str) -> Record | None:
        return read_record(self.record_path(job_id))

    def records(self, stage: str = "*") -> list[Record]:
        paths = sorted(self.results.glob(f"provenance/{stage}/**/[!.]*.json"))
        return [record for record in map(read_record, paths) if record]
