"""Chained Ogg files, such as recorded radio. FFmpeg stops at a link that changes the format."""

from foil_edge.audio.reader import Reader

_PAGE_HEADER_BYTES = 27
_FIRST_PAGE_FLAG = 2


class OggLink:
    """Reads like a file that ends where the next link begins."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._left_in_page = 0
        self._past_first_pages = False  # each track of a link has one

    def read(self, count: int) -> bytes:
        if not self._left_in_page:
            header = self._reader.peek(_PAGE_HEADER_BYTES)
            if len(header) < _PAGE_HEADER_BYTES or not header.startswith(b"OggS"):
                return self._reader.read(count)  # damage, in which FFmpeg finds the next page
            if not header[5] & _FIRST_PAGE_FLAG:
                self._past_first_pages = True
            elif self._past_first_pages:
                return b""
            header = self._reader.peek(_PAGE_HEADER_BYTES + header[-1])
            self._left_in_page = len(header) + sum(header[_PAGE_HEADER_BYTES:])
        piece = self._reader.read(min(count, self._left_in_page))
        self._left_in_page -= len(piece)
        return piece
