"""Bytes from a file or a pipe, in the forms that the decoders need."""

from typing import BinaryIO

# What a pipe holds. A larger buffer would come fresh from the kernel at every read.
PIECE_BYTES = 1 << 16


class NamelessFile:
    """A file without its name, so that FFmpeg goes by the content alone."""

    def __init__(self, file: BinaryIO) -> None:
        file.seek(0)
        self.read, self.tell, self._seek = file.read, file.tell, file.seek

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._seek(offset, whence)
        except OSError:
            return -1  # FFmpeg tries offsets outside the file, and expects C's answer


class Reader:
    """Gives whatever has arrived, without waiting for a full buffer, and never seeks."""

    def __init__(self, file: BinaryIO) -> None:
        self._read = getattr(file, "read1", file.read)
        self._unread = b""

    def read(self, count: int) -> bytes:
        if not self._unread:
            return self._read(count)
        piece, self._unread = self._unread[:count], self._unread[count:]
        return piece

    def read_fully(self, count: int) -> bytes:
        content = bytearray()
        while len(content) < count and (piece := self.read(count - len(content))):
            content += piece
        return bytes(content)

    def unread(self, content: bytes) -> None:
        self._unread = content + self._unread

    def peek(self, count: int) -> bytes:
        self.unread(content := self.read_fully(count))
        return content

    def skip(self, count: int) -> None:
        while count > 0 and (piece := self.read(min(count, PIECE_BYTES))):
            count -= len(piece)
