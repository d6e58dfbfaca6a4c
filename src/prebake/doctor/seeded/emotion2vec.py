"""FunASR's own emotion2vec class on seeded weights, in the layout of the published emotion2vec+ repos."""

from pathlib import Path
from typing import Any

import torch
import yaml
from funasr.models.emotion2vec.model import Emotion2vec

from prebake.doctor.seeded.weights import SEED, unsettle

LABELS = ["生气/angry", "厌恶/disgusted", "恐惧/fearful", "开心/happy", "中立/neutral"]
LABELS += ["其他/other", "难过/sad", "吃惊/surprised", "<unk>"]

BASE = {"width": 768, "channels": 512, "heads": 12, "depths": (4, 8)}


def _network(
    width: int, channels: int, heads: int, depths: tuple[int, int], front_end: str = "layer_norm"
) -> dict[str, Any]:
    no_drop_path = {"start_drop_path_rate": 0.0, "end_drop_path_rate": 0.0}
    decoder = {"decoder_dim": 16, "decoder_groups": 4, "decoder_kernel": 7, "decoder_layers": 1}
    audio = {
        "extractor_mode": front_end,
        "feature_encoder_spec": f"[({channels}, 10, 5)] + [({channels}, 3, 2)] * 4 + [({channels},2,2)] * 2",
        "local_grad_mult": 1.0,
        **{"conv_pos_width": 95, "conv_pos_groups": 16, "conv_pos_depth": 5, "conv_pos_pre_ln": False},
        **{"prenet_depth": depths[0], "model_depth": depths[1], "prenet_layerdrop": 0.05, "prenet_dropout": 0.1},
        **{"num_extra_tokens": 10, "init_extra_token_zero": True},
        **{"use_alibi_encoder": True, "alibi_scale": 1.0, "num_alibi_heads": heads, "learned_alibi": False},
        **{"learned_alibi_scale": True, "learned_alibi_scale_per_head": True, "learned_alibi_scale_per_layer": False},
        **no_drop_path,
        "decoder": decoder | {"projection_layers": 1, "projection_ratio": 2.0},
    }
    dropouts = ("encoder_dropout", "post_mlp_drop", "attention_dropout", "activation_dropout", "dropout_input")
    return {
        **{"embed_dim": width, "depth": depths[1], "num_heads": heads, "mlp_ratio": 4.0},
        **{"norm_eps": "1e-05", "norm_affine": True, "layer_norm_first": False, "normalize": True},
        **dict.fromkeys(dropouts, 0.1),
        **no_drop_path,
        "modalities": {"audio": audio},
    }


def save_emotion2vec(folder: Path, sizes: dict[str, Any] = BASE, labels: list[str] = LABELS, **settings: Any) -> Path:
    folder.mkdir(parents=True)
    config: dict[str, Any] = {
        "model": "Emotion2vec",
        "model_conf": _network(**sizes, **settings),
        "scope_map": ["d2v_model.", "none"],
    }
    if labels:
        config |= {"tokenizer": "CharTokenizer", "tokenizer_conf": {"unk_symbol": "<unk>"}}
        (folder / "tokens.txt").write_text("\n".join(labels) + "\n")
    # As published: a bare 1e-05, which is a number to OmegaConf and text to PyYAML.
    (folder / "config.yaml").write_text(yaml.safe_dump(config).replace("'1e-05'", "1e-05"))
    torch.manual_seed(SEED)
    model = Emotion2vec(model_conf=config["model_conf"] | {"norm_eps": 1e-5}, vocab_size=len(labels))
    unsettle(model, spread=0.05)
    weights = {f"d2v_model.{key}": value for key, value in model.state_dict().items() if ".decoder." not in key}
    torch.save({"model": weights, "cfg": {"task": {"normalize": True}}}, folder / "model.pt")
    return folder
