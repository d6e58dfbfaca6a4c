"""A Mimi that loads in a moment."""

from prebake.doctor.seeded.speech import save_mimi

SMALL = {"hidden_size": 32, "num_filters": 4, "intermediate_size": 32, "upsample_groups": 32, "head_dim": 4}
SMALL |= {"codebook_size": 64, "codebook_dim": 8, "vector_quantization_hidden_dimension": 8, "num_quantizers": 3}
SMALL |= {"num_hidden_layers": 2, "sliding_window": 40, "layer_scale_initial_scale": 1.0, "initializer_range": 0.3}
SMALL |= {"code_norm": 1}


def small_mimi(folder, **settings):
    return save_mimi(folder, **SMALL | settings)
