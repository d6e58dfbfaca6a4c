"""One item for each scene and repeat, drawn anew in each epoch."""

import operator
import warnings
from collections.abc import Iterator
from typing import Any, SupportsIndex

import torch
from torch.utils.data import Dataset

from prebake.console import count
from prebake.errors import TerminalError
from prebake.read.multiview.draws import generator_for
from prebake.read.multiview.items import Item, ItemBuilder
from prebake.read.multiview.latents import find_statistics
from prebake.read.multiview.options import MultiviewOptions
from prebake.read.multiview.sampling import Unfit, plan_item
from prebake.read.multiview.scenes import Scene, Usable, fit, gather, hold_out
from prebake.read.multiview.views import Views, choose_feature
from prebake.read.pinned import Pinned, ReleaseAddress, pin

SCENES_NAMED = 5


class MultiviewDataset(Dataset[Item]):
    """Input and target views of a `multiview` release's scenes, with their cameras, times, depth and latents.

    An item depends on the options, the epoch, its scene and its repeat, and on nothing else. With `training=False`
    it is the same in every epoch. `scenes` names those in use, and `skipped` gives the reason for each one left out.
    """

    def __init__(
        self,
        location: ReleaseAddress,
        options: MultiviewOptions | None = None,
        *,
        training: bool = True,
        split: str | None = None,
        feature: str | None = None,
        revision: str | None = None,
    ) -> None:
        if not isinstance(options := MultiviewOptions() if options is None else options, MultiviewOptions):
            raise TypeError(f"Give options as MultiviewOptions(...), and a split as `split=`; got {options!r}.")
        pinned = pin(location, revision)
        record = choose_feature(pinned, feature)
        holding = options.subsample_data_train_val
        holding = pinned.splits == ["train"] if holding is None else holding
        views = Views(pinned, split or _usual_split(pinned, training or holding), record)
        scenes = gather(views.catalogue(), options.source)
        options = _settled(options, scenes)
        scenes = hold_out(scenes, options, training) if holding else scenes
        statistics = find_statistics(record.facts, options.vae_path) if options.load_latents else None

        self.revision = pinned.revision
        self.skipped: dict[str, str] = {}
        self._builder = ItemBuilder(views, options, statistics, training)
        self._usable = self._sift(scenes[: options.num_train_images if training else None], record.facts)
        self.scenes = [str(each.scene) for each in self._usable]
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()  # so that persistent workers see it change

    def __repr__(self) -> str:
        items, scenes = count(len(self), "item"), count(len(self.scenes), "scene")
        return f"<MultiviewDataset of {items} from {scenes} at {self.revision}>"

    def __len__(self) -> int:
        return len(self._usable) * self._builder.options.repeats

    def __iter__(self) -> Iterator[Item]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: SupportsIndex) -> Item:
        if not -len(self) <= (position := operator.index(key)) < len(self):
            raise IndexError(f"There is no item {position} in a dataset of {len(self):,}.")
        repeat, number = divmod(position % len(self), len(self._usable))
        usable, options, training = self._usable[number], self._builder.options, self._builder.training
        random = generator_for(options.seed, int(self._epoch) if training else 0, str(usable.scene), repeat)
        try:
            return self._builder.build(usable.scene, plan_item(usable.frames, usable.rig, options, training, random))
        except TerminalError as error:
            raise TerminalError(f"The scene {usable.scene} cannot be read. {error}") from None
        except Exception as error:
            error.add_note(f"While reading the scene {usable.scene}.")
            raise

    def set_epoch(self, epoch: int) -> None:
        """Call it on every rank before each epoch, for new draws."""
        self._epoch.fill_(epoch)

    def _sift(self, scenes: list[Scene], facts: dict[str, Any]) -> list[Usable]:
        builder, usable, unfit = self._builder, [], 0
        for scene in scenes:
            if len(scene.views) < scene.views_in_source:
                self.skipped[str(scene)] = (
                    f"has {len(scene.views)} of its {scene.views_in_source} views in this split. See rejects.parquet"
                )
                continue
            try:
                usable.append(fit(scene, builder.options, builder.training, facts, builder.statistics))
            except Unfit as reason:
                if (unfit := unfit + 1) > (most := builder.options.max_skipped_scenes):
                    raise TerminalError(
                        f"The scene {scene} {reason}. To leave such scenes out, raise max_skipped_scenes from {most}."
                    ) from None
                self.skipped[str(scene)] = str(reason)
        named = " ".join(f"{name} {reason}." for name, reason in list(self.skipped.items())[:SCENES_NAMED])
        if not usable:
            raise TerminalError(f"No scene can be used. {named}")
        if self.skipped:
            warnings.warn(f"Left out {count(len(self.skipped), 'scene')}, listed in `skipped`. {named}", stacklevel=3)
        return usable


def _usual_split(pinned: Pinned, from_train: bool) -> str:
    if len(pinned.splits) == 1 and not from_train:
        return pinned.splits[0]
    return "train" if from_train else next((name for name in ("validation", "test") if name in pinned.splits), "test")


def _settled(options: MultiviewOptions, scenes: list[Scene]) -> MultiviewOptions:
    """Depth and latents are wanted if any view has them, so that a scene without is reported and changes no keys."""
    views = [view for scene in scenes for view in scene.views.values()]
    found = {"use_depth": any(view.has_depth for view in views), "load_latents": any(v.latent_shape for v in views)}
    return options.model_copy(update={name: has for name, has in found.items() if getattr(options, name) is None})
