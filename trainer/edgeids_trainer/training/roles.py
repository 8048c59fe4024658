"""The ways in which a model can hold a label, and how a label is taken out of one without training."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from edgeids_models.bundle import Bundle
from edgeids_models.inference.corrections import entries_of, with_entries

ENTRIES = "entries"  # As entries in the bundle's table of corrections.
NETWORK = "network"  # In a network's weights, and perhaps as entries too.
INTERIM = "interim"  # As entries, until a network is trained on it again.
AGREES = "agrees"  # The base model was right about its rows already.
FOLLOWS = "follows"  # The model is right about its rows because of other labels.


@dataclass(frozen=True)
class Holding:
    role: str
    share_right: float = 1.0  # Of the label's rows.


Holdings = dict[str, Holding]


def without(
    bundle: Bundle, held: Mapping[str, Holding], labels: Collection[str], base: Bundle
) -> tuple[Bundle, Holdings]:
    """A model that knows nothing of these labels. Weights cannot forget, so if any is in them, they are the base's."""
    kept = {label: holding for label, holding in held.items() if label not in labels and holding.role != FOLLOWS}
    bundle = with_entries(bundle, (entry for entry in entries_of(bundle) if entry.label_id not in labels))
    if any(held[label].role == NETWORK for label in labels if label in held):
        return moved_to(base, bundle, kept)
    return bundle, kept


def moved_to(base: Bundle, bundle: Bundle, held: Mapping[str, Holding]) -> tuple[Bundle, Holdings]:
    """Another base with the bundle's entries. The labels that need a network are left for the next retraining."""
    entries = entries_of(bundle)
    with_an_entry = {entry.label_id for entry in entries}
    kept = {
        label: holding if holding.role == ENTRIES else Holding(INTERIM, holding.share_right)
        for label, holding in held.items()
        if label in with_an_entry
    }
    return with_entries(base, entries), kept
