"""Small seeded Whispers with the traits of those too large to test, and what the library hears."""

import torch
import transformers

from prebake.doctor.seeded import speech
from prebake.features.loaded import LoadedFeature
from prebake.features.transcript import Transcript
from prebake.media.audio import Audio

SMALL = {"d_model": 16, "encoder_layers": 2, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
SMALL |= {"encoder_attention_heads": 1, "decoder_attention_heads": 2, "max_target_positions": 24}
SMALL |= {"words": 256, "spread": 0.1}


def save_whisper(folder, name="WhisperForConditionalGeneration", **settings):
    return speech.save_whisper(folder, name, **SMALL | settings)


def mels_of(samples, bins=128):
    return transformers.WhisperFeatureExtractor(bins)(samples, sampling_rate=16_000, return_tensors="pt").input_features


def library_hears(folder, clips, **options):
    """Each clip's text, by the plain script."""
    model = transformers.WhisperForConditionalGeneration.from_pretrained(folder, dtype=torch.float32)
    tokenizer = transformers.WhisperTokenizer.from_pretrained(folder)
    task = {"task": "transcribe"} if model.generation_config.is_multilingual else {}
    options |= task | {"max_new_tokens": model.config.max_target_positions - (4 if task else 2)}
    tokens = [model.generate(mels_of(clip, model.config.num_mel_bins), **options) for clip in clips]
    return [tokenizer.decode(each[0], skip_special_tokens=True).strip() for each in tokens]


def transcriber(folder, device="cpu", **options):
    return LoadedFeature(Transcript(kind="transcript", model=str(folder), **options), None, device).encoder


def hear(encoder, *clips):
    """The rows of one batch of clips at 16 kHz."""
    return encoder.encode([encoder.prepare(Audio(clip, 16_000)) for clip in clips])
