import asyncio
from dataclasses import fields, is_dataclass

import cbor2
import pytest
from vectors import each

from wilco import codec, frames, hashes, limits
from wilco.errors import Fatal


async def read_all(data):
    reader = asyncio.StreamReader()
    reader.feed_data(data)
    reader.feed_eof()
    found = []
    while frame := await codec.read_header(reader, limits.BODY):
        found.append((frame[0], b"".join([p async for p in codec.read_body(reader, frame[1])])))
    return found


def as_json(value):
    if is_dataclass(value):
        items = ((field.name, getattr(value, field.name)) for field in fields(value))
        return {name: as_json(item) for name, item in items if item}
    if isinstance(value, tuple):
        return [as_json(item) for item in value]
    return value.hex() if isinstance(value, bytes) else value


def ping_with(unknown):
    header = b"\xa1\x14" + unknown
    return b"\x0a" + len(header).to_bytes(3) + bytes(4) + header


@each("frames", "valid")
async def test_a_valid_frame_is_read_and_written(vector):
    data = bytes.fromhex(vector["hex"])
    [(header, body)] = await read_all(data)
    assert type(header) is frames.TYPES[vector["type"] - 1]
    assert (as_json(header), body.hex()) == (vector["header"], vector["body"])
    assert await read_all(codec.encode(header, body)) == [(header, body)]
    if vector["canonical"]:
        assert codec.encode(header, body) == data


@each("frames", "valid")
async def test_every_truncation_is_a_breach(vector):
    data = bytes.fromhex(vector["hex"])
    for size in range(1, len(data)):
        with pytest.raises(Fatal, match="inside a frame"):
            await read_all(data[:size])


@each("frames", "skipped")
async def test_an_unknown_frame_is_skipped(vector):
    assert await read_all(bytes.fromhex(vector["hex"])) == []


@each("frames", "invalid")
async def test_an_invalid_frame_is_a_breach(vector):
    with pytest.raises(Fatal) as caught:
        await read_all(bytes.fromhex(vector["hex"]))
    assert caught.value.code == vector["code"]


@pytest.mark.parametrize("make, limit", [(list, limits.ITEMS), (dict.fromkeys, limits.PAIRS)])
async def test_a_container_may_reach_its_limit_but_not_pass_it(make, limit):
    assert await read_all(ping_with(cbor2.dumps(make(range(limit)))))
    with pytest.raises(Fatal, match=f"limit of {limit}"):
        await read_all(ping_with(cbor2.dumps(make(range(limit + 1)))))


@pytest.mark.parametrize("unknown", ["a1a1000000", "a1810000", "f8ff", "f97e00"])
async def test_an_unknown_key_may_hold_odd_cbor(unknown):
    assert await read_all(ping_with(bytes.fromhex(unknown))) == [(frames.Ping(), b"")]


@pytest.mark.parametrize("unknown", ["ff", "81ff", "f800", "d81c00", "d9010080", "d9ffff00"])
async def test_an_unknown_key_may_hold_no_tag_and_nothing_malformed(unknown):
    with pytest.raises(Fatal):
        await read_all(ping_with(bytes.fromhex(unknown)))


async def test_an_observed_address_must_be_text():
    with pytest.raises(Fatal, match="not a valid str"):
        await read_all(bytes.fromhex("01 000005 00000000 a2 0101 0c01"))


@each("hashes", "keys")
def test_key_id(vector):
    assert hashes.key_id(vector["op"], vector["key"]).hex() == vector["id"]


@each("hashes", "steps")
def test_step_id(vector):
    parent = bytes.fromhex(vector["parent"])
    assert hashes.step_id(vector["caller"], parent, vector["name"]).hex() == vector["id"]


@each("hashes", "fingerprints")
def test_fingerprint(vector):
    body = bytes.fromhex(vector["body"])
    assert hashes.fingerprint(vector["op"], body).hex() == vector["fingerprint"]


@each("hashes", "metadata")
def test_meta_fingerprint(vector):
    request = bytes.fromhex(vector["id"])
    assert hashes.meta_fingerprint(request, vector["meta"]).hex() == vector["fingerprint"]


@each("hashes", "global_ids")
def test_global_id(vector):
    assert hashes.global_id(vector["caller"], bytes.fromhex(vector["id"])).hex() == vector["global"]
