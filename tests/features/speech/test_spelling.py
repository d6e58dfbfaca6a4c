import pyarrow as pa
import pytest

from prebake.features.speech.spelling import character_error_rates


@pytest.mark.parametrize(
    ("text", "heard", "rate"),
    [
        ("DON'T STOP, MISTER WOOD-CUTTER", "Don\u2019t stop. Mister woodcutter!", 0),
        ("Straße, cafe\u0301", "STRASSE CAFÉ", 0),
        ("İSTANBUL ILIK", "istanbul \u0131l\u0131k", 0),
        ("今日は、\uff21です。", "今日は Aです", 0),
        ("كَتَبَ الْوَلَدُ", "كتب الولد", 0),
        ("वह आया।", "वह आया", 0),
        ("किताब", "कतब", 0.4),
        ("abcd", "abxd", 0.25),
        ("abcd", "", 1),
        ("ab", "abcdef", 2),
        (None, "words", None),
        ("", "words", None),
        (" … ", "words", None),
    ],
)
def test_only_letters_marks_and_digits_count(text, heard, rate):
    [found] = character_error_rates(pa.chunked_array([[text]]), pa.chunked_array([[heard]])).to_pylist()
    assert found == pytest.approx(rate)
