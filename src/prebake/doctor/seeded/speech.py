"""Mimi, wav2vec2 and its relatives, and Whisper."""

from pathlib import Path
from typing import Any

import torch
import transformers

from prebake.doctor.seeded.weights import SEED, unsettle

LANGUAGES = ["en", "hi", "no", "yue"]
STEERING = ["startoftranscript", *LANGUAGES, "translate", "transcribe", "nospeech", "notimestamps"]
TURBO = {"d_model": 1280, "encoder_layers": 32, "encoder_attention_heads": 20, "encoder_ffn_dim": 5120}
TURBO |= {"num_mel_bins": 128, "decoder_layers": 4, "decoder_attention_heads": 20, "decoder_ffn_dim": 5120}
TURBO |= {"max_target_positions": 36}  # not 448: seeded weights never end a line, and a short clip's has about so many

transformers.logging.disable_progress_bar()
transformers.logging.set_verbosity_error()


def save_mimi(folder: Path, code_norm: float = 4, **settings: Any) -> Any:
    """Codes far smaller than its latents would often tie in float32."""
    torch.manual_seed(3)
    model = transformers.MimiModel(transformers.MimiConfig(**settings)).eval()
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if name.endswith("bias"):
                tensor.zero_()
            elif name.endswith("embed_sum"):
                tensor.copy_(code_norm * torch.nn.functional.normalize(torch.randn_like(tensor)))
    model.save_pretrained(folder)
    return model


def save_wav2vec2(
    folder: Path, name: str = "Wav2Vec2Model", standardises: bool = True, spread: float = 0.05, **settings: Any
) -> Any:
    torch.manual_seed(SEED)
    kind = getattr(transformers, name)
    model = unsettle(kind(kind.config_class(**settings)), spread)
    model.save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor(do_normalize=standardises).save_pretrained(folder)
    return model


def save_whisper(
    folder: Path,
    name: str = "WhisperForConditionalGeneration",
    multilingual: bool = True,
    words: int = 51_856,
    spread: float = 0.01,
    **settings: Any,
) -> Any:
    """As large-v3-turbo: float16 on disk, a shallow decoder, and token numbers of its own."""
    vocabulary = {word: n for n, word in enumerate([*(f"Ġw{n}" for n in range(words)), "<|endoftext|>"])}
    tokenizer = transformers.WhisperTokenizer(vocab=vocabulary, merges=[])
    tokenizer.add_special_tokens({"additional_special_tokens": [f"<|{each}|>" for each in STEERING]})
    ids = {each: tokenizer.convert_tokens_to_ids(f"<|{each}|>") for each in ["endoftext", *STEERING]}
    ends = dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"], ids["endoftext"])
    ends |= {"decoder_start_token_id": ids["startoftranscript"], "begin_suppress_tokens": [ids["endoftext"]]}
    settings = TURBO | settings
    settings.setdefault("init_std", 1.2 / settings["d_model"] ** 0.5)  # so that the sound outweighs its positions
    config = transformers.WhisperConfig(vocab_size=len(tokenizer), **ends, **settings)
    torch.manual_seed(SEED)
    model = unsettle(getattr(transformers, name)(config), spread)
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
        max_length=config.max_target_positions,
        **ends,
        **(languages if multilingual else {}),
    ).save_pretrained(folder)
    return model.float()
