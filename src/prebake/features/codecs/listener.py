"""Whisper, as a judge of whether a codec's tokens still hold the words."""

import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor
from transformers.utils import logging

from prebake.errors import TerminalError
from prebake.features.device import choose_device, inference
from prebake.media.audio import Audio
from prebake.media.resample import resample

RATE = 16_000
WINDOW = 30 * RATE  # what Whisper hears at once


class Listener:
    def __init__(self, model: str, device: str) -> None:
        logging.disable_progress_bar()
        logging.set_verbosity_error()
        try:
            self._processor = WhisperProcessor.from_pretrained(model)
            self._model = WhisperForConditionalGeneration.from_pretrained(model, dtype=torch.float32)
        except (OSError, ValueError, TypeError) as error:
            cause = str(error).partition("\n")[0]
            raise TerminalError(
                f"Cannot load {model} as Whisper ({cause}). Check the network, or give --whisper a Hub id or a folder."
            ) from None
        self._model.to(choose_device(device)).eval()

    def transcribe(self, audio: Audio) -> str:
        samples = resample(audio, RATE)
        windows = (samples[start : start + WINDOW] for start in range(0, len(samples), WINDOW))
        texts = []
        for window in windows:
            features = self._processor(window, sampling_rate=RATE, return_tensors="pt").input_features
            with inference():  # on noise, it would repeat itself to the limit
                most = min(32 + 20 * len(window) // RATE, 440)
                tokens = self._model.generate(features.to(self._model.device), max_new_tokens=most)
            texts += self._processor.batch_decode(tokens, skip_special_tokens=True)
        return " ".join(texts)
