"""A transformers classifier's head, on each frame."""

from typing import Any


def mixes_layers(model: Any) -> bool:
    return hasattr(model, "layer_weights")


def classify_frames(model: Any, output: Any) -> Any:
    """The model's own head, without its mean over frames."""
    x = output.last_hidden_state
    if mixes_layers(model):
        shares = model.layer_weights.softmax(dim=0)
        x = sum(share * states for share, states in zip(shares, output.hidden_states, strict=True))
    if hasattr(model, "projector"):
        x = model.projector(x)
    return model.classifier(x)
