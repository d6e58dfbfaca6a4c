"""Whisper, through transformers: a line of text for each window, from one pass of the encoder."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import (
    GenerationConfig,
    GenerationMixin,
    WhisperFeatureExtractor,
    WhisperForConditionalGeneration,
    WhisperTokenizer,
)
from transformers.modeling_outputs import BaseModelOutput

from prebake.errors import TerminalError
from prebake.features.loading import reading_config
from prebake.features.pretrained import load_pretrained
from prebake.features.speech.greedy import GreedyDecoder
from prebake.features.speech.line import Line
from prebake.features.speech.whisper_config import RATE, WhisperTokens
from prebake.features.tuning.layers import speed_up_layers, store_in_half
from prebake.features.tuning.patches import Patches
from prebake.media.audio import Samples


class LogMel:
    """Whisper's own input: each clip padded with silence to a window."""

    def __init__(self, model: Any) -> None:
        self._extract, self._device = WhisperFeatureExtractor(model.config.num_mel_bins), model.device

    def __call__(self, clips: Sequence[Samples]) -> Any:
        with torch.autocast(self._device.type, enabled=False):
            mels = self._extract(list(clips), sampling_rate=RATE, return_tensors="pt", device=str(self._device))
        return mels.input_features.to(self._device)


class Whisper:
    def __init__(self, model: Any, tokenizer: Any, tokens: WhisperTokens) -> None:
        self._model, self._tokenizer, self._tokens = model, tokenizer, tokens
        self._log_mel = LogMel(model)
        # Greedy, whatever the model's own file says of beams, penalties and sampling.
        model.generation_config = GenerationConfig(
            decoder_start_token_id=tokens.start,
            eos_token_id=tokens.end,
            pad_token_id=tokens.end,
            suppress_tokens=tokens.never or None,
            begin_suppress_tokens=tokens.never_first or None,
            return_dict_in_generate=True,
            output_scores=True,
        )
        self._decoder_for: Any = partial(LibraryDecoder, model, tokens)

    def encode(self, windows: Sequence[Samples]) -> Any:
        return self._model.model.encoder(self._log_mel(windows)).last_hidden_state

    def decode(self, states: torch.Tensor, languages: Sequence[str | None], limit: int | None = None) -> list[Line]:
        """A language that is None is detected."""
        tokens, decoder = self._tokens, self._decoder_for(states)
        logits, codes = decoder.start().float(), list(tokens.languages)
        likeliest = logits[:, list(tokens.languages.values())].argmax(dim=1).tolist() if codes else []
        no_speech = logits.softmax(dim=1)[:, tokens.no_speech].tolist()
        lines = [
            Line(language or (codes[likeliest[row]] if codes else "en"), no_speech[row], tokens.end)
            for row, language in enumerate(languages)
        ]
        prompts = [
            [tokens.start, *([tokens.languages[line.language]] if codes else []), *tokens.task] for line in lines
        ]
        room = self._model.config.max_target_positions - len(prompts[0])
        decoder.write(torch.tensor(prompts, device=states.device), lines, limit or room)
        return lines

    def text_of(self, line: Line) -> str:
        return str(self._tokenizer.decode(line.tokens, skip_special_tokens=True)).strip()

    def batch_exactly(self, patches: Patches) -> None:
        patches.set(self, _decoder_for=partial(GreedyDecoder, self._model, self._tokens))

    def speed_up(self, patches: Patches) -> None:
        self.batch_exactly(patches)
        encoder, decoder = self._model.model.encoder, self._model.model.decoder
        of_states = [
            each for layer in decoder.layers for each in (layer.encoder_attn.k_proj, layer.encoder_attn.v_proj)
        ]
        speed_up_layers(patches, encoder, *of_states)
        of_one_token = {layer for layer in decoder.modules() if isinstance(layer, torch.nn.Linear)} - set(of_states)
        store_in_half(patches, self._model.proj_out, *of_one_token)


class LibraryDecoder:
    """`GreedyDecoder`'s work, by `generate`."""

    def __init__(self, model: Any, tokens: WhisperTokens, states: torch.Tensor) -> None:
        self._model, self._heard = model, BaseModelOutput(last_hidden_state=states)
        self._start = torch.full((len(states), 1), tokens.start, device=states.device)

    def start(self) -> Any:
        return self._model(encoder_outputs=self._heard, decoder_input_ids=self._start, use_cache=False).logits[:, 0]

    def write(self, prompts: torch.Tensor, lines: list[Line], limit: int) -> None:
        # Whisper's own `generate` wraps this one in a second way to handle long clips and loops.
        output = GenerationMixin.generate(
            self._model, encoder_outputs=self._heard, decoder_input_ids=prompts, max_new_tokens=limit
        )
        tokens = output.sequences[:, prompts.shape[1] :]
        scores = torch.stack(output.scores, dim=1).log_softmax(dim=2).gather(2, tokens[..., None])[..., 0]
        for line, *news in zip(lines, tokens.tolist(), scores.tolist(), strict=True):
            line.extend(*news)


def load_whisper(folder: Path, tokens: WhisperTokens, device: str) -> Whisper:
    model = load_pretrained(WhisperForConditionalGeneration, folder, is_used=lambda _: True, is_foreign=lambda _: True)
    with reading_config(folder, Exception):  # the tokenizers library has no error class of its own
        tokenizer = WhisperTokenizer.from_pretrained(folder, local_files_only=True)
    used = [tokens.start, tokens.end, *tokens.task, *tokens.languages.values(), *tokens.never, *tokens.never_first]
    if max(used) >= model.config.vocab_size or tokenizer.convert_ids_to_tokens(tokens.task[-1]) != "<|notimestamps|>":
        raise TerminalError(
            f"The weights, the tokenizer and the generation_config.json in {folder} are not of one Whisper. "
            "Fetch all of the model's files again, from one revision."
        )
    return Whisper(model.to(device), tokenizer, tokens)
