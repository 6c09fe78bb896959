import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foil_edge.audio import spans
from foil_edge.audio.decode import read_audio, read_blocks
from foil_edge.audio.frontend import RATE
from foil_edge.audio.wav import write_wav
from foil_edge.errors import FoilError


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("spans") / "a.wav"
    write_wav(path, np.random.default_rng(0).uniform(-1, 1, 6 * RATE))
    return path


@given(st.lists(st.tuples(st.floats(0, 5.9), st.floats(0.01, 7) | st.just(math.inf))))
def test_spans_are_slices_of_the_whole(recording, lengths):
    whole, wanted = read_audio(recording), {(start, start + length) for start, length in lengths}
    cut = {span: np.concatenate(list(each)) for span, each in spans.read_spans(recording, wanted)}
    assert cut.keys() == wanted
    for (start, end), samples in cut.items():
        assert np.array_equal(samples, whole[round(start * RATE) : round(min(end, 6) * RATE)])


def test_a_file_is_decoded_once(recording, monkeypatch):
    opened = []
    monkeypatch.setattr(spans, "read_blocks", lambda *a: opened.append(a) or read_blocks(*a))
    cut = spans.read_spans(recording, [(4, 5), (0, 4.5), (1, 2)])
    assert [sum(map(len, blocks)) / RATE for _, blocks in cut] == [4.5, 1, 1]
    assert len(opened) == 1


@pytest.mark.parametrize(("span", "cause"), [((7, 8), "longer recording"), ((0, 900), "millisec")])
def test_a_span_past_the_end_is_refused_with_its_likely_cause(recording, span, cause):
    with pytest.raises(FoilError, match=rf"lasts only 6\.0 s.*{cause}"):
        [list(blocks) for _, blocks in spans.read_spans(recording, [span])]
