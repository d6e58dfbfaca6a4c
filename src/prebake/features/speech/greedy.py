"""Whisper's decoder, one token at a time: the library's layers, without `generate`'s masks, copies and waits."""

from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention

from prebake.features.speech.line import Line
from prebake.features.speech.whisper_config import WhisperTokens

GPU_STEPS_AT_ONCE = 8  # between looks at the tokens, each of which waits for the device


class GreedyDecoder:
    """For one batch of windows. Every row is at the same position, so nothing is padded."""

    def __init__(self, model: Any, tokens: WhisperTokens, states: torch.Tensor) -> None:
        self._decoder, self._head, self._tokens = model.model.decoder, model.proj_out, tokens
        self._heard = [_keys_and_values(layer.encoder_attn, states) for layer in self._decoder.layers]
        self._written = [heard[..., :0, :] for heard in self._heard]
        self._device, self._rows = states.device, len(states)

    def start(self) -> torch.Tensor:
        """The logits [B, V] that follow the start token."""
        start = torch.full((self._rows,), self._tokens.start, device=self._device)
        logits: torch.Tensor = self._head(self._step(start))
        return logits

    def write(self, prompts: torch.Tensor, lines: list[Line], limit: int) -> None:
        never, never_first = (
            torch.tensor(each, dtype=torch.long, device=self._device)
            for each in (self._tokens.never, self._tokens.never + self._tokens.never_first)
        )
        *forced, token = prompts.T[1:]
        for each in forced:
            self._step(each)
        at_once = 1 if self._device.type == "cpu" else GPU_STEPS_AT_ONCE
        for first in range(0, limit, at_once):
            tokens, scores = [], []
            for position in range(first, min(first + at_once, limit)):
                logits = self._head(self._step(token)).float()
                logits.index_fill_(1, never if position else never_first, -torch.inf)
                token = logits.argmax(dim=1)
                tokens.append(token)
                scores.append(logits.log_softmax(dim=1).gather(1, token[:, None]))
            for line, *news in zip(lines, torch.stack(tokens, 1).tolist(), torch.cat(scores, 1).tolist(), strict=True):
                line.extend(*news)
            if not any(line.is_open for line in lines):
                return

    def _step(self, token: torch.Tensor) -> Any:
        """[B] to the last layer's state [B, D]."""
        position = self._written[0].shape[-2]
        x = self._decoder.embed_tokens(token[:, None]) + self._decoder.embed_positions.weight[position]
        for number, layer in enumerate(self._decoder.layers):
            normed = layer.self_attn_layer_norm(x)
            self._written[number] = torch.cat([self._written[number], _keys_and_values(layer.self_attn, normed)], -2)
            x = x + _attend(layer.self_attn, normed, self._written[number])
            x = x + _attend(layer.encoder_attn, layer.encoder_attn_layer_norm(x), self._heard[number])
            x = x + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(x))))
        return self._decoder.layer_norm(x[:, 0])


def _keys_and_values(attention: Any, x: torch.Tensor) -> torch.Tensor:
    """[B, T, D] to [2, B, heads, T, D / heads]."""
    return torch.stack([_by_head(attention, project(x)) for project in (attention.k_proj, attention.v_proj)])


def _attend(attention: Any, x: torch.Tensor, memory: torch.Tensor) -> Any:
    mixed = scaled_dot_product_attention(_by_head(attention, attention.q_proj(x)), memory[0], memory[1])
    return attention.out_proj(mixed.reshape(x.shape))


def _by_head(attention: Any, x: torch.Tensor) -> torch.Tensor:
    return x.view(*x.shape[:2], attention.num_heads, -1).transpose(1, 2)
