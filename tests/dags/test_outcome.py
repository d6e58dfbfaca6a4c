"""Reading a stage's result from a container's stdout and stderr, which arrive mixed."""

from prebake.stages.outcome import read_outcome


def test_the_result_is_found_though_a_message_follows_on_its_line():
    lines = ["Source clips: 4 samples", '{"shards": [0]}Run nightly/000002: 1 sample to compute', ""]
    assert read_outcome(0, lines) == {"shards": [0]}
