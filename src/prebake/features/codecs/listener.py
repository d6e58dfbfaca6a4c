"""Whisper, as a judge of whether a codec's tokens still hold the words."""

import torch
from transformers import WhisperForConditionalGeneration, WhisperTokenizer
from transformers.utils import logging

from prebake.errors import Reject, TerminalError
from prebake.features.compute import Compute
from prebake.features.device import choose_device
from prebake.features.speech.transcriber import Transcriber
from prebake.features.speech.whisper import Whisper
from prebake.features.speech.whisper_config import WhisperTokens
from prebake.media.audio import Audio


class Listener:
    """Hears as `transcript` does, with a model that no recipe pins."""

    def __init__(self, model: str, device: str) -> None:
        logging.disable_progress_bar()
        logging.set_verbosity_error()
        try:
            tokenizer = WhisperTokenizer.from_pretrained(model)
            network = WhisperForConditionalGeneration.from_pretrained(model, dtype=torch.float32)
            tokens = WhisperTokens.of(network.generation_config.to_dict())
        except (OSError, ValueError, TypeError, KeyError) as error:
            cause = str(error).partition("\n")[0]
            raise TerminalError(
                f"Cannot load {model} as Whisper ({cause}). Check the network, or give --whisper a Hub id or a folder."
            ) from None
        compute = Compute(choose_device(device).type, "float32", None)
        whisper = Whisper(network.to(compute.device).eval(), tokenizer, tokens)
        self._transcriber = Transcriber(whisper, tokens.own_language, compute)

    def transcribe(self, audio: Audio) -> str:
        [row] = self._transcriber.encode([self._transcriber.prepare(audio)])
        return "" if isinstance(row, Reject) else str(row["heard"])
