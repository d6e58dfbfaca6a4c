"""Xet's storage service, as far as hf_xet uses it. It has no index of chunks, so only a client's own cache saves bytes.

An upload is blocks of compressed chunks, and then a shard, which says what chunks make up each file.
"""

import io
import re
import struct

import pyarrow as pa

from support.hub_repos import sha256
from support.hub_routes import Reply, refusal

CHUNK_BYTES = 64 << 10
_ENTRY = struct.Struct("<32s4I")  # every line of a shard: a hash and four numbers
_HAS_PROOFS, _HAS_SHA256 = 1 << 31, 1 << 30


def xet_reply(hub, request, headers, body):
    """To a request under /xet. Blocks come and go at signed addresses, which take no token."""
    blocks = f"http://{headers['Host']}/xet/blocks"
    match request.method, *request.path.partition("?")[0].split("/")[2:]:
        case "PUT", "blocks", block:
            hub.blocks[block] = chunks_of(body)
            return Reply()
        case "GET", "blocks", oid:
            return Reply(as_block(hub.lfs[oid]), 206)
        case _ if request.token != hub.xet_token:
            return refusal(401, "Invalid token")
        case "POST", "v1", "xorb-grants", _, block:
            return Reply({"id": "1", "method": "PUT", "url": f"{blocks}/{block}?signature=Canary", "headers": {}}, 201)
        case "POST", "v1", "xorb-commits", _, block, "grant", _ if block in hub.blocks:
            return Reply({"was_inserted": True})
        case "POST", "v1", "xorbs", _, block:  # the client's way out when its grants fail
            hub.blocks[block] = chunks_of(body)
            return Reply({"was_inserted": True})
        case "POST", "v2", "shards":
            hub.lfs |= files_of(body, hub.blocks)
            return Reply(b'{"type": "result"}\n')
        case "GET", "v2", "reconstructions", oid:
            if int(re.search(r"\d+", headers.get("Range", "0"))[0]) >= len(hub.lfs[oid]):
                return Reply(status=416)
            return Reply(reconstruction(oid, len(hub.lfs[oid]), f"{blocks}/{oid}?signature=Canary"))
    return refusal(404, "No such route")


def chunks_of(block):
    stream, chunks = io.BytesIO(block), []
    while (header := stream.read(8)) and not header.startswith(b"XETBLOB"):
        stored, scheme, size = int.from_bytes(header[1:4], "little"), header[4], int.from_bytes(header[5:], "little")
        data = stream.read(stored)
        data = pa.decompress(data, size, "lz4", asbytes=True) if scheme else data
        chunks.append(_ungrouped(data) if scheme == 2 else data)
    return chunks


def _ungrouped(data):
    """From every fourth byte together, which suits floats."""
    groups, plain = io.BytesIO(data), bytearray(len(data))
    for first in range(4):
        plain[first::4] = groups.read(len(plain[first::4]))
    return bytes(plain)


def files_of(shard, blocks):
    """By SHA-256. `blocks` has the chunks of each block that has come."""
    stream, files = io.BytesIO(shard[_ENTRY.size :]), {}

    def entry():
        return _ENTRY.unpack(stream.read(_ENTRY.size))

    while (header := entry())[0] != b"\xff" * 32:
        _, flags, count, *_ = header
        pieces = [entry() for _ in range(count)]
        data = b"".join(chunk for block, _, _, start, stop in pieces for chunk in blocks[_hex(block)][start:stop])
        stream.read(_ENTRY.size * (count * bool(flags & _HAS_PROOFS) + bool(flags & _HAS_SHA256)))
        files[sha256(data)] = data
    return files


def _hex(digest):
    return "".join(f"{word:016x}" for word in struct.unpack("<4Q", digest))


def as_block(data):
    """A file as one block of plain chunks."""
    chunks = [data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES)]
    return b"".join((b"\0" + len(chunk).to_bytes(3, "little")) * 2 + chunk for chunk in chunks)


def reconstruction(oid, size, url):
    """How to make a file from what `as_block` gives at `url`."""
    chunks = {"start": 0, "end": -(-size // CHUNK_BYTES)}
    stored = {"start": 0, "end": size + 8 * chunks["end"] - 1}
    return {
        "offset_into_first_range": 0,
        "terms": [{"hash": oid, "unpacked_length": size, "range": chunks}],
        "xorbs": {oid: [{"url": url, "ranges": [{"chunks": chunks, "bytes": stored}]}]},
    }
