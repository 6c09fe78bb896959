"""The audio of a dataset's clips."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from foil_edge.audio.frontend import Floats
from foil_edge.audio.spans import Span, read_spans
from foil_edge.console import progress
from foil_edge.data.dataset import Clip


def clip_audio(clips: Sequence[Clip], title: str) -> Iterator[tuple[list[int], Iterator[Floats]]]:
    """Each piece of audio once, under a progress bar: the indices of its clips, and its blocks.

    They come file by file, so not always in the order of `clips`.
    """
    files: dict[Path, dict[Span, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, clip in enumerate(clips):
        files[clip.path][clip.span].append(index)
    pieces = (
        (spans[span], blocks)
        for path, spans in files.items()
        for span, blocks in read_spans(path, spans)
    )
    return progress(pieces, title, sum(map(len, files.values())))
