"""A class's folder, named so that any class is read back as itself on any file system."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from foil_edge.data.entries import SPLIT_NAMES
from foil_edge.data.labels import name_key

SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")
CONTINUED = "%+"  # ends a folder whose name goes on in its subfolder

NON_EVENTS = ("noise", "other", "silence")  # background, among BirdNET's folders
BACKGROUND_NOISE = "_background_noise_"  # Speech Commands' name for background

_MAX_NAME_BYTES = 255
_PIECE_CHARACTERS = 60  # of up to four bytes each
_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|com[0-9]|lpt[0-9]")
# Only the codes that `class_folder` writes are decoded, so a folder such as 10%50Hz keeps its name.
_CODE = re.compile("|".join(f"%{ord(character):02X}" for character in '/\\:*?"<>|.% ,-'))
# BirdNET's marks: `-dog` is not a dog, and `dog,cat` is both.
_NOT, _AND = re.compile(r"^-(?=[^\W\d])"), re.compile(r"(?<=[^\s\d]),(?=\S)|(?<=\d),(?=[^\s\d])")
_NEEDS_CODE = re.compile(
    rf'[/\\:*?"<>|\x00-\x1f]|^\.|\.\Z|(?={_CODE.pattern}|%\+)%|{_NOT.pattern}|{_AND.pattern}'
)


def class_folder(label: str) -> Path:
    """A relative path, which for nearly every class is the label itself."""
    name = _NEEDS_CODE.sub(lambda found: f"%{ord(found[0]):02X}", label)
    key = name_key(name)
    # A space at the end is no part of a class's name, and it sets these apart.
    is_reserved = key in (*SPLIT_NAMES, *NON_EVENTS, BACKGROUND_NOISE)
    if is_reserved or name in SYSTEM_FOLDERS or _WINDOWS_DEVICE.fullmatch(key):
        name += "%20"
    if len(name.encode()) <= _MAX_NAME_BYTES:
        return Path(name)
    name = name.replace(".", "%2E") + "%20"  # no piece may be a hidden or a system folder
    pieces = [name[at : at + _PIECE_CHARACTERS] for at in range(0, len(name), _PIECE_CHARACTERS)]
    return Path(f"{CONTINUED}/".join(pieces))


def join_continued(folders: Sequence[str]) -> tuple[str, ...]:
    """Nested folders' names, with the pieces of a long name as one."""
    return tuple("/".join(folders).replace(f"{CONTINUED}/", "").split("/")) if folders else ()


def folder_labels(folder: str) -> list[tuple[str, bool]]:
    """Each class that a folder names, and whether its clips are marked as not of that class."""
    return [(decode_name(_NOT.sub("", x)), bool(_NOT.match(x))) for x in _AND.split(folder)]


def decode_name(folder: str) -> str:
    return _CODE.sub(lambda found: unquote(found[0]), folder).strip()
