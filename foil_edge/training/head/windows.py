"""The windows of clips as a listener would hear them, with nothing mixed in."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from foil_edge.audio.frontend import Floats
from foil_edge.training.data.mel_cache import BACKGROUND_LABEL, CachedClip, MelCache
from foil_edge.training.head.examples import NOTHING, Embed, Examples

STRIDE_FRAMES = 32
MOST_OF_A_SOUND, MOST_OF_BACKGROUND = 8, 500  # windows of a clip


def unmixed(embeddings: Floats, labels: NDArray[np.int64] | int, clip: int = NOTHING) -> Examples:
    """Examples that each hold one class, which is going on, or none."""
    nothing = np.full((len(embeddings), 2), NOTHING, np.int16)
    classes, clips, no = nothing.copy(), nothing.astype(np.int32), np.zeros(len(nothing), bool)
    classes[:, 0], clips[:, 0] = labels, clip
    ages_s = np.zeros(nothing.shape, np.float16)
    return Examples(embeddings.astype(np.float16), classes, clips, ages_s, nothing, no, no.copy())


def _ends(clip: CachedClip) -> NDArray[np.int64]:
    """Where windows end. One of a class ends within a stride of its sound."""
    ends = (np.unique(clip.sound_frames // STRIDE_FRAMES).astype(np.int64) + 1) * STRIDE_FRAMES
    ends = np.minimum(ends + STRIDE_FRAMES // 2, clip.length)
    most = MOST_OF_BACKGROUND if clip.label == BACKGROUND_LABEL else MOST_OF_A_SOUND
    return np.unique(ends[np.linspace(0, len(ends) - 1, min(most, len(ends))).astype(np.intp)])


def plain_windows(clips: MelCache, frames: int, embed: Embed, first_clip: int) -> Examples:
    """Each says which clip it is from, counting from `first_clip`, even if that is background."""
    parts = []
    for number, clip in enumerate(clips.clips, first_clip):
        windows = (clips.read(clip, np.arange(end - frames, end)) for end in _ends(clip))
        embeddings = np.concatenate([embed(window[None]) for window in windows])
        part = unmixed(embeddings, clip.label, number)
        others, absent = (part.of_clips({number: each}) for each in (clip.others, clip.absent))
        parts.append(replace(part, others=others, absent=absent))
    return Examples.concatenate(parts)
