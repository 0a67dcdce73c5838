"""The conditions of a run, apart from the code under test, that decide its timings.

Two runs' timings are comparable only if their Machines are equal.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass

from .fields import Fields


@dataclass(frozen=True)
class Machine:
    name: str
    cpu: str
    architecture: str
    cores: int
    gpu: str
    backend: str
    device: str
    launcher: str

    def __str__(self) -> str:
        parts = [self.name, self.cpu or self.architecture, self.cores and f"{self.cores} cores"]
        parts += [self.gpu, self.platform]
        return ", ".join(str(part) for part in parts if part) or "an unknown machine"

    @property
    def platform(self) -> str:
        return " ".join(filter(None, [self.backend, self.device and f"on {self.device}"])) + (
            f" through {self.launcher}" if self.launcher else ""
        )

    def differences(self, new: Machine) -> list[str]:
        return [
            f"{key} was {before or 'unset'}, now {getattr(new, key) or 'unset'}"
            for key, before in asdict(self).items()
            if before != getattr(new, key)
        ]


def parse_machine(environment: Fields) -> Machine:
    gpu, found = "", environment["gpu"]
    if not found.is_absent:
        traits = [trait for trait in ("shared", "stand_in") if found[trait].flag()]
        gpu = found["name"].text() + "".join(f" ({each.replace('_', '-')})" for each in traits)
    return Machine(
        name=environment["machine_name"].text(""),
        cpu=environment["cpu"].text(""),
        architecture=environment["machine"].text(""),
        cores=environment["cores"].count(0),
        gpu=gpu,
        backend=environment["backend"].text(""),
        device=environment["device"].text(""),
        launcher=environment["launcher"].text(""),
    )
