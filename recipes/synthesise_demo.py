"""Speaks metadata.csv into the demo's clips, at mixed rates. Needs the espeak-ng program."""

import csv
import io
import subprocess
from itertools import cycle
from pathlib import Path

import soundfile
import soxr

DEMO = Path(__file__).parent / "demo"
RATES = [16_000, 22_050, 44_100, 48_000, 8_000, 24_000]

with (DEMO / "metadata.csv").open(newline="") as table:
    for row, rate in zip(csv.DictReader(table), cycle(RATES)):
        spoken = subprocess.check_output(["espeak-ng", "--stdout", "-a", "80", "-v", row["voice"], row["text"]])
        samples, spoken_rate = soundfile.read(io.BytesIO(spoken))
        soundfile.write(DEMO / row["file_name"], soxr.resample(samples, spoken_rate, rate), rate)
