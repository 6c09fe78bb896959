"""Generated speech, music and household sounds, for any front end and in any amount.

Each is a source through a filter: a buzz or a hiss goes through the real front end, and its mel
power is then shaped. They have the fine structure of real sound, which replay lacks.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from foil_edge.audio.frontend import Floats, FrontEnd, db_to_power
from foil_edge.training.data.augment import Augmenter
from foil_edge.training.data.noise import frame_power, hiss, noise, smooth_curve, white_power

# (front end, frames, random numbers) -> mel power of any level: (frames, bands)
Synthesizer = Callable[[FrontEnd, int, Generator], Floats]

_WAVE_POINTS = 8192  # in one cycle of a tone
_PEAK_POWER = 100.0  # in `frame_power`: loud, so that little is lost under a front end's floor
# The range of a phone's length in frames, of its voicing in decibels, and of its hiss.
_PHONES = {
    "vowel": ((4, 15), (-7, 0), (-60, -45)),
    "nasal": ((4, 8), (-14, -5), (-70, -55)),
    "fricative": ((6, 12), (-45, -15), (-32, -10)),
    "closure": ((3, 7), (-45, -18), (-65, -50)),
    "burst": ((2, 4), (-30, -10), (-30, -12)),
    "pause": ((10, 60), (-80, -70), (-80, -70)),
}
_CONSONANTS: tuple[list[str], ...] = (
    ["nasal"], ["nasal"], ["nasal"], ["fricative"], ["fricative"], ["closure", "burst"],
    ["closure", "burst"], ["fricative", "closure", "burst"], ["nasal", "closure", "burst"], [],
)  # fmt: skip


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def _centres_hz(front_end: FrontEnd) -> Floats:
    return front_end.band_centres_hz.astype(np.float32)


def _glide(values: Floats, frames: int) -> Floats:
    """A moving average along time: (frames, ...) to the same."""
    padded = np.concatenate([values[:1].repeat(frames, 0), values]).cumsum(0)
    return ((padded[frames:] - padded[:-frames]) / frames).astype(np.float32)


def _periodic(front_end: FrontEnd, pitch_hz: NDArray[np.floating], overtones: Floats) -> Floats:
    """Samples of a tone whose pitch is given for each frame, with these overtones' amplitudes."""
    spectrum = np.append(0, overtones[: max(1, int(0.48 * front_end.sample_rate / pitch_hz.max()))])
    wave = np.fft.irfft(spectrum * 1j, _WAVE_POINTS).astype(np.float32)
    cycles = np.cumsum(
        (pitch_hz / front_end.sample_rate).repeat(front_end.frame_samples), dtype=float
    )
    return wave[(cycles * len(wave)).astype(np.int64) & (len(wave) - 1)] / wave.std()


def _power(front_end: FrontEnd, samples: Floats) -> Floats:
    return front_end.to_power(front_end.log_mel(samples))[: len(samples) // front_end.frame_samples]


def _white_noise(front_end: FrontEnd, frames: int, rng: Generator) -> Floats:
    """White, with the power of a `_periodic` tone."""
    return hiss(front_end, frames, rng) * white_power(front_end)


def _at_peak(front_end: FrontEnd, mel: Floats, power: float = 1.0) -> Floats:
    return mel * np.float32(power / (frame_power(front_end, mel).max() + 1e-30))


def _vocal_tract_db(hz: Floats, formants_hz: Floats, rng: Generator) -> Floats:
    """Four resonances in series, and Fant's term for all higher ones: (frames, bands)."""
    hz, widths_hz = np.minimum(hz, 4000), np.float32(rng.uniform(0.8, 2)) * (50 + formants_hz / 25)
    formants, widths = formants_hz[..., None] ** 2, widths_hz[..., None] * hz
    gains = (formants**2 / ((formants - hz**2) ** 2 + widths**2)).prod(axis=1)
    return 10 * np.log10(gains) + 0.54 * (hz / 500) ** 2 + 0.00143 * (hz / 500) ** 4


def _syllables(frames: int, rng: Generator) -> Floats:
    """For each frame: four formants, the voicing and the hiss in decibels, and the hiss's pitch."""
    pace, rows = rng.uniform(0.8, 1.5), list[list[float]]()
    pause_share = rng.choice([0.05, 0.15, 0.4])
    while len(rows) < frames + 20:
        first_phones, last_phones = (
            _CONSONANTS[at] for at in rng.integers(len(_CONSONANTS), size=2)
        )
        phones = [*first_phones, *["vowel"] * rng.choice([1, 1, 1, 2])]
        if rng.random() < pause_share:
            phones += [*rng.choice(["vowel", "nasal"], 1), *last_phones, "pause"]
        for phone in phones:
            length, voicing_db, hiss_db = (rng.uniform(*each) for each in _PHONES[phone])
            first = rng.uniform(280, 780) if phone == "vowel" else rng.uniform(200, 300)
            second = rng.uniform(600 + 0.6 * first, 2600 - 1.3 * first)
            third = rng.uniform(max(second + 350, 2100), 2900)
            row = [first, second, third, 3500, voicing_db, hiss_db, _log_uniform(rng, 2200, 7000)]
            rows += [row] * max(1, round(pace * length))
    return np.array(rows[rng.integers(20) :][:frames], np.float32)


def speech(front_end: FrontEnd, frames: int, rng: Generator) -> Floats:
    """One speaker's nonsense syllables."""
    hz, table = _centres_hz(front_end), _syllables(frames, rng)
    pitch_hz = _log_uniform(rng, 80, 320)
    size = np.float32((pitch_hz / 110) ** 0.2 * rng.uniform(0.92, 1.08))
    melody = smooth_curve(rng, frames, 2 + frames // int(rng.integers(8, 22)), rng.uniform(1.5, 4))
    semitones = _glide(melody, 5) + rng.normal(0, rng.uniform(0.02, 0.25), frames)
    overtones = np.arange(1, 200, dtype=np.float32) ** -rng.uniform(0.8, 1.6)
    buzz = _power(front_end, _periodic(front_end, pitch_hz * 2 ** (semitones / 12), overtones))
    breath = _white_noise(front_end, frames, rng)
    breathy_hz = np.float32(_log_uniform(rng, 2000, 8000))
    share = 1 / (1 + (breathy_hz / hz) ** 3)
    source = buzz * (1 - share) + breath * share * buzz.mean(axis=0) / breath.mean(axis=0)
    tract_db = _vocal_tract_db(hz / size, _glide(_glide(table[:, :4], 6), 3), rng)
    tract_db += (hz > 4000 * size) * (smooth_curve(rng, len(hz), 24, 4) - hz / 500)
    voiced = _at_peak(front_end, source * db_to_power(tract_db))
    octaves = np.log2(hz / _glide(table[:, 6:], 4))
    hissed = _at_peak(front_end, breath * db_to_power(np.minimum(14 * octaves, -12 * octaves)))
    # Levels glide on a scale between power and decibels, so that an onset is neither slow nor hard.
    voicing, hissing = _glide(_glide(db_to_power(table[:, 4:6]) ** (1 / 6), 4), 2).T[..., None] ** 6
    return voiced * voicing + hissed * hissing


def _strikes(frames: int, step: float, evenness: float, rng: Generator) -> Floats:
    """The frames at which something begins, about `step` apart. The first is not after zero."""
    steps = step * np.exp(rng.normal(0, 1 - evenness, int(3 * frames / step) + 3))
    return (np.cumsum(steps) - steps[0] * (1 + rng.random())).astype(np.float32)


def _since(frames: int, strikes: Floats) -> tuple[Floats, NDArray[np.intp]]:
    """For each frame, how many have passed since the last strike, and which one that was."""
    which = strikes.searchsorted(np.arange(frames), "right") - 1
    return (np.arange(frames) - strikes[which]).astype(np.float32), which


def _colour_db(hz: Floats, centre_hz: float, rng: Generator) -> Floats:
    """A hill around one frequency, with resonances."""
    octaves = np.log2(hz / np.float32(centre_hz))
    hill = np.minimum(octaves * rng.uniform(0, 18), -octaves * rng.uniform(3, 18))
    return hill + smooth_curve(rng, len(hz), int(rng.integers(6, len(hz))), rng.uniform(1, 7))


def _struck(front_end: FrontEnd, since: Floats, centre_hz: float, rng: Generator) -> Floats:
    """Noise that dies away after each strike, most slowly in the bands that ring."""
    hz = _centres_hz(front_end)
    colour_db = _colour_db(hz, centre_hz, rng)
    rings = rng.random(len(hz)) < rng.choice([0, 0.03, 0.1])
    loss_db = _log_uniform(rng, 0.7, 9) * (hz / centre_hz) ** rng.uniform(0, 0.4)
    loss_db[rings] *= rng.uniform(0.1, 0.6)
    texture = np.where(rings, 4, hiss(front_end, len(since), rng)) * white_power(front_end)
    return texture * db_to_power(colour_db - np.minimum(since[:, None] * loss_db, 100))


def _instrument(
    front_end: FrontEnd, frames: int, beat: float, key_hz: float, rng: Generator
) -> Floats:
    """Samples of notes or chords from a major scale: plucked, struck, bowed or blown."""
    step, lowest_hz = beat * 2 ** rng.integers(4), key_hz * 2 ** rng.choice([0, 1, 1, 2, 2, 3, 4])
    since, note = _since(frames, _strikes(frames, step, 1, rng))
    overtones = rng.uniform(0.2, 1, 40) / np.arange(1, 41) ** rng.uniform(0.5, 2)
    overtones /= 1 + (np.arange(1, 41) * lowest_hz / _log_uniform(rng, 500, 5000)) ** 2
    wobble = np.sin(np.arange(frames) * rng.uniform(0.28, 0.42)) * rng.choice([0, 0, 0.1, 0.4])
    chords = rng.choice([0, 2, 4, 5, 7, 9, 11, 12], (rng.choice([1, 1, 2, 3, 4]), note[-1] + 1))
    semitones = chords[:, note] + rng.normal(0, 0.06, (len(chords), 1)) + wobble
    wave = sum(_periodic(front_end, lowest_hz * 2 ** (s / 12), overtones) for s in semitones)
    attack, decay = _log_uniform(rng, 0.5, 25), _log_uniform(rng, 8, 600)
    level = np.minimum(1, (since + 1) / attack) * np.exp(-since / decay)
    level *= rng.uniform(0.5, 1, note[-1] + 1)[note] / (level.max() * len(chords) ** 0.5)
    samples = np.arange(frames * front_end.frame_samples) / front_end.frame_samples
    return wave * np.interp(samples, np.arange(frames), level).astype(np.float32)


def music(front_end: FrontEnd, frames: int, rng: Generator) -> Floats:
    """A few instruments, and often drums."""
    beat, key_hz = rng.uniform(9, 30), 45 * 2 ** rng.random()
    parts = [_instrument(front_end, frames, beat, key_hz, rng) for _ in range(rng.integers(1, 7))]
    wave = (10 ** rng.uniform(-0.8, 0, len(parts))).astype(np.float32) @ np.array(parts)
    mel = _at_peak(front_end, _power(front_end, wave))
    # Players are never quite in tune, so their overtones beat.
    mel *= hiss(front_end, frames, rng) ** np.float32(rng.choice([0, 0.4, 0.8]))
    mel += noise(front_end, frames, rng) * np.float32(_log_uniform(rng, 1e-5, 0.03))
    for _ in range(rng.choice([0, 0, 1, 2, 3])):
        since, _ = _since(frames, _strikes(frames, beat * 2 ** rng.integers(3), 1, rng))
        drum = _struck(front_end, since, _log_uniform(rng, 60, 10_000), rng)
        mel += _at_peak(front_end, drum, _log_uniform(rng, 0.01, 2))
    return mel


def _impacts(front_end: FrontEnd, frames: int, rng: Generator) -> Floats:
    """Such as steps, clicks, drips and rattles."""
    strikes = _strikes(frames, _log_uniform(rng, 4, 120), rng.uniform(0.1, 1), rng)
    since, which = _since(frames, strikes)
    levels = db_to_power(rng.normal(0, rng.uniform(1, 7), len(strikes)).astype(np.float32))
    kinds = [_struck(front_end, since, _log_uniform(rng, 100, 6000), rng) for _ in range(2)]
    shares = rng.random(len(strikes))[which, None] ** 4 * rng.choice([0, 0.3, 3])
    return (_at_peak(front_end, kinds[0]) + shares * _at_peak(front_end, kinds[1])) * levels[
        which, None
    ]


def _swells(frames: int, rng: Generator) -> tuple[Floats, Floats]:
    """The power of a sound that comes and goes, and how far through its turn it is: (frames,)."""
    step = _log_uniform(rng, 12, 300)
    since, _ = _since(frames, _strikes(frames, step, rng.uniform(0.5, 1), rng))
    through = np.minimum(since / np.float32(step * rng.uniform(0.25, 1)), 1)
    shape = through ** _log_uniform(rng, 0.1, 3) * (1 - through) ** _log_uniform(rng, 0.3, 4)
    return shape / (shape.max() + 1e-9) + 1e-7, through


def _rushing(front_end: FrontEnd, frames: int, rng: Generator) -> Floats:
    """Such as breath, brushing, wind and rustling."""
    hz, centre_hz = _centres_hz(front_end), _log_uniform(rng, 200, 8000)
    power, through = _swells(frames, rng)
    first, last = (_colour_db(hz, centre_hz, rng) for _ in range(2))
    colour_db = first + np.outer(through * rng.random(), last - first)
    grain_db = rng.normal(0, _log_uniform(rng, 0.3, 6), (frames, 1))
    return (
        _white_noise(front_end, frames, rng)
        * db_to_power((colour_db + grain_db).astype(np.float32))
        * power[:, None]
    )


def _call(front_end: FrontEnd, frames: int, rng: Generator) -> Floats:
    """Such as a creak, a snore, a laugh, a horn or a bird."""
    hz, pitch_hz = _centres_hz(front_end), _log_uniform(rng, 25, 5000)
    power, through = _swells(frames, rng)
    bend = np.polyval(rng.normal(0, _log_uniform(rng, 0.2, 8), 3), 2 * through - 1)
    semitones = bend + smooth_curve(rng, frames, frames // 3, _log_uniform(rng, 0.03, 1.5))
    overtones = np.arange(1, 400, dtype=np.float32) ** -rng.uniform(0, 1.5)
    pitches_hz = np.minimum(pitch_hz * 2 ** (semitones / 12), 12_000)
    mel = _power(front_end, _periodic(front_end, pitches_hz, overtones))
    mel += _white_noise(front_end, frames, rng) * np.float32(_log_uniform(rng, 1e-4, 0.3))
    colour_db = _colour_db(hz, max(pitch_hz, _log_uniform(rng, 300, 3500)), rng)
    return mel * db_to_power(colour_db) * power[:, None]


def household(front_end: FrontEnd, frames: int, rng: Generator) -> Floats:
    """One or two sounds of things, people or animals."""
    kinds = rng.choice(3, rng.choice([1, 1, 2]))
    parts = ((_impacts, _rushing, _call)[kind](front_end, frames, rng) for kind in kinds)
    return np.sum([_at_peak(front_end, x, _log_uniform(rng, 0.05, 1)) for x in parts], axis=0)


def synthesize(make: Synthesizer, front_end: FrontEnd, frames: int, rng: Generator) -> Floats:
    """Log-mels, often in a room that echoes: (frames, bands)."""
    mel = make(front_end, frames, rng).astype(np.float32)
    if rng.random() < (0.8 if make is music else 0.5):
        mel = Augmenter(front_end).reverberate(mel, rng)
    return front_end.to_decibels(_at_peak(front_end, mel, _PEAK_POWER))
