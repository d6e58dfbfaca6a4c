"""Small seeded Whispers with the traits of those too large to test, and what the library hears."""

import torch
import transformers

from prebake.features.loaded import LoadedFeature
from prebake.features.transcript import Transcript
from prebake.media.audio import Audio
from support.teachers import SEED, unsettle

LANGUAGES = ["en", "hi", "no", "yue"]
STEERING = ["startoftranscript", *LANGUAGES, "translate", "transcribe", "nospeech", "notimestamps"]


def save_whisper(folder, name="WhisperForConditionalGeneration", multilingual=True, **settings):
    """As large-v3-turbo: 128 mel bins, float16 on disk, a shallow decoder, and token numbers of its own."""
    vocabulary = {word: n for n, word in enumerate([*(f"Ġw{n}" for n in range(256)), "<|endoftext|>"])}
    tokenizer = transformers.WhisperTokenizer(vocab=vocabulary, merges=[])
    tokenizer.add_special_tokens({"additional_special_tokens": [f"<|{each}|>" for each in STEERING]})
    ids = {each: tokenizer.convert_tokens_to_ids(f"<|{each}|>") for each in ["endoftext", *STEERING]}
    ends = dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"], ids["endoftext"])
    ends |= {"decoder_start_token_id": ids["startoftranscript"], "begin_suppress_tokens": [ids["endoftext"]]}
    sizes = {"d_model": 16, "encoder_layers": 2, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
    sizes |= {"encoder_attention_heads": 1, "decoder_attention_heads": 2, "max_target_positions": 24}
    config = transformers.WhisperConfig(
        vocab_size=len(tokenizer), num_mel_bins=128, init_std=0.3, **sizes, **ends, **settings
    )
    torch.manual_seed(SEED)
    model = unsettle(getattr(transformers, name)(config), spread=0.1)
    for key, weight in model.state_dict().items():  # or it would write one word, whatever it heard
        weight *= 8 if key.endswith(("encoder_attn.q_proj.weight", "decoder.embed_positions.weight")) else 1
    model.half().save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    languages = {
        "lang_to_id": {f"<|{code}|>": ids[code] for code in LANGUAGES},
        "task_to_id": {task: ids[task] for task in ("translate", "transcribe")},
    }
    transformers.GenerationConfig(
        is_multilingual=multilingual,
        no_timestamps_token_id=ids["notimestamps"],
        suppress_tokens=[ids[each] for each in STEERING],
        max_length=24,
        **ends,
        **(languages if multilingual else {}),
    ).save_pretrained(folder)
    return model.float()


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
