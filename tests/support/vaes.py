"""Small VAEs of each class: its name, its settings, and the shape that it gives nine frames of 32×32."""

import numpy as np

from prebake.doctor.seeded.vaes import save_vae

WAN = {"base_dim": 4, "dim_mult": [1] * 4, "num_res_blocks": 1}
WAN_2_2 = WAN | {"base_dim": 8, "z_dim": 48, "is_residual": True, "patch_size": 2, "scale_factor_spatial": 16}
WAN_2_2 |= {"in_channels": 12, "out_channels": 12}
WAN_2_2 |= {"latents_mean": np.linspace(-1, 1, 48).tolist(), "latents_std": np.linspace(0.5, 2, 48).tolist()}
COSMOS = {"encoder_block_out_channels": [8] * 4, "decode_block_out_channels": [8] * 4, "num_layers": 1}
VAES = {
    "wan2.1": ("AutoencoderKLWan", WAN, [16, 3, 4, 4]),
    "wan2.2": ("AutoencoderKLWan", WAN_2_2, [48, 3, 2, 2]),
    "cosmos": ("AutoencoderKLCosmos", COSMOS, [16, 2, 4, 4]),
    "image": ("AutoencoderKL", {"block_out_channels": [4], "norm_num_groups": 2, "shift_factor": 0.1}, [4, 9, 32, 32]),
}


def seeded(name, folder):
    return save_vae(folder, VAES[name][0], **VAES[name][1])
