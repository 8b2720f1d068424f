"""The envelope of a saved function, written from docs/file-format.md, to make files that fusee would not."""

import struct
import zlib
from collections.abc import Sequence

MAGIC = b"\x89fusee\r\n"
HEADER = struct.Struct("<8sIIQQ")


def with_checksum(data: bytes) -> bytes:
    return data + struct.pack("<I", zlib.crc32(data))


def pack(manifest: bytes, blocks: Sequence[bytes], version: int = 1) -> bytes:
    start = HEADER.size + 4
    body = bytearray(struct.pack(f"<{len(blocks)}Q", *map(len, blocks)) + manifest)
    for block in blocks:
        body += bytes(-(start + len(body)) % 64) + block
    header = HEADER.pack(MAGIC, version, len(blocks), len(manifest), start + len(body) + 4)
    return with_checksum(with_checksum(header) + body)


def unpack(file: bytes) -> tuple[bytes, list[bytes]]:
    _, _, count, manifest_bytes, _ = HEADER.unpack_from(file)
    start = HEADER.size + 4 + 8 * count
    end = start + manifest_bytes
    manifest, blocks = file[start:end], []
    for length in struct.unpack_from(f"<{count}Q", file, HEADER.size + 4):
        start = end + -end % 64
        end = start + length
        blocks.append(file[start:end])
    return manifest, blocks
