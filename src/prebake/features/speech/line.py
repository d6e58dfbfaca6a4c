"""What Whisper writes for one window, and when it must stop."""

from collections.abc import Iterable
from dataclasses import dataclass, field

LOOP_TOKENS, LOOP_TURNS = 32, 3  # a loop is at least so long, and goes round at least so often


@dataclass
class Line:
    language: str
    no_speech: float  # its probability
    end: int  # the token
    tokens: list[int] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)  # each token's log probability
    is_whole: bool = False  # Whisper ended it, and neither a loop nor the limit did
    is_open: bool = True

    def extend(self, tokens: Iterable[int], scores: Iterable[float]) -> None:
        """What comes after the end is ignored, so a batch may run on. Of a loop, one turn is kept."""
        for token, score in zip(tokens, scores, strict=True):
            if not self.is_open:
                return
            self.tokens.append(token)
            self.scores.append(score)
            self.is_whole, repeated = token == self.end, _repeated(self.tokens)
            self.is_open = not (self.is_whole or repeated)
            if repeated:
                del self.tokens[-repeated:], self.scores[-repeated:]


def _repeated(tokens: list[int]) -> int:
    """How many of the last tokens only repeat a loop's first turn."""
    for turn in range(1, len(tokens) // LOOP_TURNS + 1):
        length = max(turn * LOOP_TURNS, LOOP_TOKENS)
        may_loop = length <= len(tokens) and tokens[-1] == tokens[-1 - turn]
        if may_loop and tokens[turn - length :] == tokens[-length:-turn]:
            return length - turn
    return 0
