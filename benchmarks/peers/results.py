"""What a run found, and its JSON form."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from peers.cases import ON_PAGES, Norm

OURS = "normjit"
COPIES = ("memcpy", "streaming copy")
PEERS = {
    "onednn": "oneDNN",
    "eager": "PyTorch eager",
    "compile": "torch.compile",
    "onnxruntime": "ONNX Runtime",
}


@dataclass
class Timing:
    # For one call, without its overhead.
    seconds: float
    overhead_seconds: float
    path: str


@dataclass
class Case:
    norm: Norm
    rows: int
    threads: int
    timings: dict[str, Timing] = field(default_factory=dict)
    # Why a contender has no timing, or what was amiss with it.
    notes: dict[str, str] = field(default_factory=dict)
    placement: str = ON_PAGES

    @property
    def bytes(self) -> int:
        return self.rows * self.norm.row_bytes

    @property
    def fastest_peer(self) -> str | None:
        peers = [name for name in self.timings if name in PEERS]
        return min(peers, key=lambda name: self.timings[name].seconds, default=None)

    def speedup_over(self, name: str) -> float:
        return self.timings[name].seconds / self.timings[OURS].seconds

    @property
    def speedup(self) -> float:
        return min(self.speedup_over(name) for name in self.timings if name in PEERS)

    @property
    def over_copy(self) -> float:
        return 1 / min(self.speedup_over(name) for name in COPIES)


@dataclass
class Scaling:
    """Each list has the figure for `rows`, then for ten times as many."""

    norm: Norm
    rows: int
    threads: int
    seconds: list[float]
    extra_bytes: list[int]


@dataclass
class Results:
    processor: str
    cache_bytes: int
    versions: dict[str, str]
    # Before the run. Other work hurts the peers' threads most.
    load_average: float
    cases: list[Case] = field(default_factory=list)
    scaling: list[Scaling] = field(default_factory=list)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Results":
        data = json.loads(path.read_text())
        for record in data["cases"] + data["scaling"]:
            record["norm"] = Norm(**record["norm"])
        for case in data["cases"]:
            case["timings"] = {name: Timing(**value) for name, value in case["timings"].items()}
        data["cases"] = [Case(**case) for case in data["cases"]]
        data["scaling"] = [Scaling(**record) for record in data["scaling"]]
        return Results(**data)
