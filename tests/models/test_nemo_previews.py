import pytest
import soundfile

from prebake.doctor.seeded.nano import HOP, RATE
from support.project import write_clip
from support.reports import embedded, page_of

pytestmark = pytest.mark.models


@pytest.mark.parametrize(("options", "sounds"), [({}, 2), ({"codebooks": 2}, 1)])
def test_a_reconstruction_needs_all_the_codebooks(project, nano_codec, options, sounds):
    write_clip(project.clips / "a.wav", 0, 5 * HOP / RATE, RATE)
    summary = project.configure(features=[{"kind": "codec_tokens", "model": nano_codec, **options}]).run()
    assert [len(soundfile.read(each)[0]) for each in embedded(page_of(summary), "audio/mpeg")] == [5 * HOP] * sounds
