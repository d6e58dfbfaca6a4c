"""Loads a transformers model from its folder: in float32, with no network and none of the folder's code."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from huggingface_hub.errors import StrictDataclassError
from safetensors import SafetensorError
from transformers.utils import logging

from prebake.features.loading import check_fit, reading_config, reading_weights


def load_pretrained(
    model_class: Any, folder: Path, *, is_used: Callable[[str], bool], is_foreign: Callable[[str], bool] | None = None
) -> Any:
    """The weights that are used must all fit. A spare one is a fault only if it `is_foreign`."""
    logging.disable_progress_bar()
    logging.set_verbosity_error()  # its report on the keys; `check_fit` has the last word
    with reading_config(folder / "config.json", StrictDataclassError), reading_weights(folder, SafetensorError):
        model, report = model_class.from_pretrained(
            folder,
            dtype=torch.float32,
            local_files_only=True,
            trust_remote_code=False,
            weights_only=True,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
        )
    spare = (key.removeprefix(f"{model.base_model_prefix}.") for key in report["unexpected_keys"])
    check_fit(
        folder,
        missing=filter(is_used, report["missing_keys"]),
        misshapen=filter(is_used, (key for key, *_ in report["mismatched_keys"])),
        unexpected=filter(is_foreign, spare) if is_foreign else (),
    )
    return model.eval()
