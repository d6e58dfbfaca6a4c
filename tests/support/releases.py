"""Releases to read, made by the real pipeline from the stand-ins in prebake_stand_in_frames."""

import subprocess
import sys

import numpy as np
import torch

from support.project import write_clip

STATES = {"kind": "plain_states"}
CODES = {"kind": "plain_codes"}


def publish(project, batches, features=(STATES, CODES), **settings):
    """One run for each count in `batches`. Each adds that many clips, and so a part."""
    project.configure(features=list(features), **settings)
    for clips in batches:
        project.add_clips(clips, start=len(list(project.clips.glob("*.wav"))))
        project.run()
    return project


def add_test_split(project, clips=2):
    for number in range(clips):
        write_clip(project.clips / "test" / f"t{number}.wav", 900 + number)


def same_numbers(tensor, stored, dtype):
    """`stored` is what pyarrow gives for the row: nested lists."""
    return tensor.dtype == dtype and torch.equal(tensor, torch.tensor(np.array(stored), dtype=dtype))


def python_without_torch(code, *arguments):
    command = [sys.executable, "-c", f"import sys; sys.modules['torch'] = None\n{code}", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)
