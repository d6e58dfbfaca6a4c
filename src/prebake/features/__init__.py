"""Functions from a sample's media to columns. `__all__` is public: it is all that a kind of your own needs."""

from prebake.errors import Reject, TerminalError
from prebake.features.base import Column
from prebake.features.feature import Feature, NotInFingerprint
from prebake.features.framed import Pictures, VisualFeature
from prebake.media.audio import Audio

__all__ = ["Audio", "Column", "Feature", "NotInFingerprint", "Pictures", "Reject", "TerminalError", "VisualFeature"]
