import pytest

from prebake.features.speech.line import Line

END = 0
SENTENCE = list(range(10, 25))


@pytest.mark.parametrize(
    ("written", "kept", "is_whole"),
    [
        ([1, 2, END, 3], [1, 2, END], True),
        ([1, 2] * 10 + [END], [1, 2] * 10 + [END], True),  # people do say no ten times
        (SENTENCE * 2 + [END], SENTENCE * 2 + [END], True),
        ([1, 2, 3], [1, 2, 3], False),
        ([1] + [2] * 99, [1, 2], False),
        ([1] + [2, 3, 4] * 20 + [END], [1, 2, 3, 4], False),
        ([1, *SENTENCE * 3, END], [1, *SENTENCE], False),
    ],
)
@pytest.mark.parametrize("at_once", [1, 8])
def test_a_line_stops_at_its_end_or_keeps_one_turn_of_a_loop(written, kept, is_whole, at_once):
    line = Line("en", 0, END)
    for start in range(0, len(written), at_once):
        line.extend(*[written[start : start + at_once]] * 2)
    assert (line.tokens, line.scores, line.is_whole) == (kept, kept, is_whole)
