"""Which steps can use a GPU. The rest take none, and no slot among the GPUs."""

from prebake.features import Feature
from prebake.store.run import PlannedFeature

FAMILIES_WITHOUT_TORCH = ("base", "speech")


def device_of(feature: Feature, planned: PlannedFeature, wanted: str) -> str:
    """`wanted` is the recipe's `device`. It stands for a step that can use a GPU, and any other gets `cpu`."""
    if planned.needs_torch or planned.family not in FAMILIES_WITHOUT_TORCH:
        return wanted
    if feature.__module__.startswith("prebake."):
        return "cpu"
    # A user's kind may reach a GPU by some other library.
    return wanted if feature.image or (planned.family == "base" and wanted == "cuda") else "cpu"
