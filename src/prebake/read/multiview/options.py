"""Every setting of the multi-view dataset. The names are Lyra's, so that its configurations carry over."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from prebake.options import Options

DEFAULT_TARGETS = 9

Bias = Literal["uniform", "linear", "squared", "exponential"]
Camera = NonNegativeInt
Cameras = Annotated[tuple[Camera, ...], Field(min_length=1)]


class MultiviewOptions(Options):
    """How items are drawn from scenes, and what they hold. docs/reading/multiview.md explains each setting."""

    # Scenes
    source: str | None = None
    subsample_data_train_val: bool | None = None  # None: if the release has no split but `train`
    num_test_scenes: NonNegativeInt = 16
    num_train_images: PositiveInt | None = None  # scenes, despite its name
    repeats: PositiveInt = 1
    max_skipped_scenes: NonNegativeInt = 0
    seed: NonNegativeInt = 0

    # Frames
    is_static: bool = True
    num_input_views: PositiveInt = 121  # frames from each input camera, despite its name
    num_views: PositiveInt | None = None  # those and the targets
    min_gap: NonNegativeInt = 45
    max_gap: NonNegativeInt = 121
    mirror_static: bool = True
    mirror_dynamic: bool = True
    static_frame_sampling: Bias = "uniform"
    use_interp_target: bool = False

    # Cameras
    num_input_multi_views: PositiveInt = 1
    sample_num_input_multi_views: bool = True
    static_view_indices_sampling: Literal["random", "random_bucket", "fixed", "empty"] = "random"
    static_view_indices_fixed: Cameras = (0,)
    sampling_buckets: Annotated[tuple[Cameras, ...], Field(min_length=1)] | None = None
    start_view_idx: Camera = 0
    end_view_idx: Camera | None = None
    select_target_views_input_dynamic: bool = True
    start_view_target_idx: Camera | None = None
    end_view_target_idx: Camera | None = None

    # Evaluation only
    target_index_subsample: PositiveInt = 1
    target_index_manual: NonNegativeInt | None = None
    set_manual_time_idx: bool = False

    # What an item holds
    img_size: tuple[PositiveInt, PositiveInt] | None = None
    use_depth: bool | None = None  # None: if the scenes have it
    load_latents: bool | None = None
    vae_path: Path | None = None
    relative_translation_scale: bool = True
    scene_scale: PositiveFloat = 1.0
    compute_plucker_cuda: bool = True
    time_embedding: bool = True
    time_embedding_vae: bool = True
    time_embedding_use_orig: bool = True
    time_embedding_dim: PositiveInt = 3
    timesteps_eps: NonNegativeFloat = 0.0

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if count_targets(self) < 1:
            raise ValueError(
                f"num_views={self.num_views} counts inputs and targets, so it leaves no target beside "
                f"num_input_views={self.num_input_views}. Raise it."
            )
        if (self.start_view_target_idx is None) != (self.end_view_target_idx is None):
            raise ValueError("Give both start_view_target_idx and end_view_target_idx, or neither.")
        for low, high in [
            ("min_gap", "max_gap"),
            ("start_view_idx", "end_view_idx"),
            ("start_view_target_idx", "end_view_target_idx"),
        ]:
            least, most = getattr(self, low), getattr(self, high)
            if most is not None and least > most:
                raise ValueError(f"{low}={least} is above {high}={most}. Change one of them.")
        members = [camera for bucket in self.sampling_buckets or () for camera in bucket]
        if len(set(members)) < len(members):
            raise ValueError("A camera is twice in sampling_buckets. Put each in one bucket.")
        return self


def count_targets(options: MultiviewOptions) -> int:
    """Frames of a static scene, or cameras of a dynamic one."""
    return DEFAULT_TARGETS if options.num_views is None else options.num_views - options.num_input_views
