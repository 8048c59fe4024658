"""The networks in a bundle that labels can train: its main model, and each of its companions."""

from dataclasses import dataclass

from edgeids_models.bundle import NETWORK, Bundle
from edgeids_models.companions import COMPANIONS
from edgeids_models.inference.corrections import entries_of, with_entries
from edgeids_streams.protocol.messages import MAIN_MODEL
from edgeids_trainer.training.corrections import Correction
from edgeids_trainer.training.kit import Kit
from edgeids_trainer.training.probes import Model


@dataclass(frozen=True)
class Network:
    """`name` is what rows call it. `base` is as it was imported, with the running model's entries."""

    name: str
    base: Model
    running: Model
    main_kit: Kit | None = None

    def fits(self, label: Correction) -> bool:
        return (
            label.rows.model == self.name
            and bool(label.rows.values)
            and self.running.takes(label.features)
            and set(label.rows.labels) <= set(self.running.bundle.manifest.classes)
        )

    def kit(self) -> Kit | None:
        """Only the built-in companions have kits."""
        if self.name == MAIN_MODEL:
            return self.main_kit
        from edgeids_trainer.training import companions

        builtin, kit = companions.builtin(COMPANIONS[self.name])
        return kit if builtin.parts[NETWORK] == self.base.bundle.parts[NETWORK] else None

    def part_of(self, bundle: Bundle) -> Bundle:
        return bundle if self.name == MAIN_MODEL else bundle.companion(COMPANIONS[self.name])

    def put_into(self, bundle: Bundle, trained: Bundle) -> Bundle:
        return trained if self.name == MAIN_MODEL else bundle.with_companion(COMPANIONS[self.name], trained)


def networks_of(base: Bundle, kit: Kit | None, running: Bundle) -> dict[str, Network]:
    """The main model comes first."""
    found = {MAIN_MODEL: Network(MAIN_MODEL, Model(with_entries(base, entries_of(running))), Model(running), kit)}
    if running.manifest.kind == "flows":
        for name, companion in COMPANIONS.items():
            found[name] = Network(name, Model(base.companion(companion)), Model(running.companion(companion)))
    return found
