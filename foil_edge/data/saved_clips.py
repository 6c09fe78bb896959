"""What a clip that `listen` saved says about itself, and the mark that keeps it from the cap."""

import struct
import zlib
from contextlib import suppress
from pathlib import Path

import msgspec

PREFIX = "heard-"

_FORMAT_END = 36  # of a plain WAV's header, where its `data` chunk would begin
_INFO = struct.Struct("<4sI4s4sI")
_MOST_NOTE_BYTES = 1 << 16


class Note(msgspec.Struct, frozen=True):
    label: str  # what it was heard as
    score: float
    source: str
    time: str  # when the event was raised, in ISO 8601
    audio_crc: int = 0  # tells whether the file has been edited


def with_note(wav: bytes, note: Note) -> bytes:
    """As the WAV's comment, in JSON, so that it goes wherever the file is moved."""
    note = msgspec.structs.replace(note, audio_crc=zlib.crc32(wav[_FORMAT_END:]))
    text = msgspec.json.encode(note) + b"\0"
    text += bytes(len(text) % 2)
    info = _INFO.pack(b"LIST", len(text) + 12, b"INFO", b"ICMT", len(text)) + text
    body = wav[8:_FORMAT_END] + info + wav[_FORMAT_END:]
    return b"RIFF" + struct.pack("<I", len(body)) + body


def read_note(path: Path) -> Note | None:
    with path.open("rb") as file, suppress(struct.error, msgspec.DecodeError, UnicodeDecodeError):
        file.seek(_FORMAT_END)
        *_, name, size = _INFO.unpack(file.read(_INFO.size))
        if name == b"ICMT":
            text = file.read(min(size, _MOST_NOTE_BYTES))
            return msgspec.json.decode(text.rstrip(b"\0"), type=Note)
    return None


def is_as_saved(path: Path) -> bool:
    if not (note := read_note(path)):
        return False
    content = path.read_bytes()
    audio_at = _FORMAT_END + _INFO.size + _INFO.unpack_from(content, _FORMAT_END)[-1]
    return zlib.crc32(content[audio_at:]) == note.audio_crc


def _mark(path: Path) -> Path:
    return path.with_name(f".{path.name}.kept")


def keep(path: Path) -> None:
    """Confirm a saved clip where it lies. Any other file is safe from the cap already."""
    if path.name.startswith(PREFIX):
        _mark(path).touch()


def is_kept(path: Path) -> bool:
    return _mark(path).exists()
