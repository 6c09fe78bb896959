"""Generated clips, and the scores that a model gives them."""

import numpy as np

from foil_edge import Event, Listener, Model, demo
from foil_edge.audio.wav import write_wav

ROOM = "1-studio"


def write_clips(folder, sound, count=5, seed=0, room=ROOM):
    rng = np.random.default_rng(seed)
    for take in range(count):
        write_wav(folder / f"{sound}-{seed}-{take}.wav", demo.clip(sound, room, rng))
    return folder.parent


def unheard(sound):
    rng = np.random.default_rng(99)
    return [demo.clip(sound, ROOM, rng, 3.0) for _ in range(2)]


def heard(folder, sound):
    """The labels of the events in clips that no test teaches."""
    model = Model(folder)
    messages = (each for clip in unheard(sound) for each in Listener(model).push(clip))
    return {each.label for each in messages if isinstance(each, Event)}


def scores(folder):
    """Of each class, at every hop of every sound."""
    audio = np.concatenate([unheard(sound)[0] for sound in demo.SOUNDS])
    messages = Listener(Model(folder), scores=True).push(audio)
    hops = [each.scores for each in messages if hasattr(each, "scores")]
    return {name: [hop[name] for hop in hops] for name in hops[0]}


def size_bytes(folder):
    return sum(path.stat().st_size for path in folder.glob("[!.]*"))
