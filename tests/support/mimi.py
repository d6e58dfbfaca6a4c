"""A Mimi that loads in a moment."""

import torch
from transformers import MimiConfig, MimiModel


def small_mimi(folder, **settings):
    """The real class, small and seeded, with codebooks that lie where its latents do."""
    torch.manual_seed(3)
    sizes = {"hidden_size": 32, "num_filters": 4, "intermediate_size": 32, "upsample_groups": 32, "head_dim": 4}
    codes = {"codebook_size": 64, "codebook_dim": 8, "vector_quantization_hidden_dimension": 8, "num_quantizers": 3}
    attention = {"num_hidden_layers": 2, "sliding_window": 40, "layer_scale_initial_scale": 1.0}
    model = MimiModel(MimiConfig(**sizes | codes | attention | {"initializer_range": 0.3} | settings)).eval()
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if name.endswith("bias"):
                tensor.zero_()
            elif name.endswith("embed_sum"):
                tensor.copy_(torch.nn.functional.normalize(torch.randn_like(tensor)))
    model.save_pretrained(folder)
    return model
