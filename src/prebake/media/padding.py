"""Temporal padding, as Cosmos models were trained with it."""


def padded_indices(frames: int, length: int) -> list[int]:
    """Play the clip backwards from its last frame, which repeats, until it has `length`. Never trims."""
    if frames < 1:
        raise ValueError("a clip with no frames cannot be padded.")
    if frames == 1:
        return [0] * max(length, 1)
    indices = list(range(frames))
    while len(indices) < length:
        indices += indices[::-1][: min(len(indices) - 1, length - len(indices))]
    return indices
