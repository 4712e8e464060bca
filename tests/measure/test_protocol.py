import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuner.measure import protocol

VALUES = st.recursive(
    st.integers(-(2**63), 2**63 - 1) | st.binary(), lambda items: st.lists(items), max_leaves=7
)


def encode(value):
    stream = io.BytesIO()
    protocol.send(stream, value)
    return stream.getvalue()


@given(VALUES, st.data())
def test_a_message_arrives_whole_or_not_at_all(value, data):
    message = encode(value)
    assert protocol.receive(io.BytesIO(message), depth=64) == value
    with pytest.raises(EOFError):
        protocol.receive(io.BytesIO(message[: data.draw(st.integers(0, len(message) - 1))]), 64)


@given(st.sampled_from([b"i", b"b", b"l", b"x"]), st.binary())
def test_any_bytes_are_a_message_or_an_error(tag, rest):
    try:
        value = protocol.receive(io.BytesIO(tag + rest))
    except (EOFError, protocol.ProtocolError):
        return
    assert (tag + rest).startswith(encode(value))


def test_deep_nesting_is_refused():
    with pytest.raises(protocol.ProtocolError):
        protocol.receive(io.BytesIO(encode([0])[:9] * 1000))
