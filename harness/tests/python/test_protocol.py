"""Tests that both rank programs must pass, and tests of what only Python can return or raise."""

import os
import struct
import sys
import zlib
from contextlib import closing
from pathlib import Path

import pytest

from driver import ROOT
from fake_warden import FakeWarden, dict_node, tensor

RUN_RANK = [sys.executable, "-B", str(ROOT / "harness/python/run_rank.py")]
ONE_TENSOR = dict_node(t={"tensor": 0})
ON_MESH = {"mesh": [1], "coordinate": [0]}
COMMANDS = {
    "cpp_rank": [os.environ["SHARDPROOF_REFERENCE"]],
    "python_rank": [*RUN_RANK, "pytorch"],
}


def serve_module(command):
    """Starts a rank that serves all the tests of this file, because importing PyTorch is slow."""
    warden = FakeWarden(command)
    try:
        warden.hello()
        yield warden
    finally:
        status = warden.close()
    assert status == 0, "a rank whose warden has gone must exit cleanly"


def begin_case(warden):
    assert warden.ask("drop") == {}
    assert warden.ask("group", members=[0], mesh=[1], timeout=20) == {}
    return warden


@pytest.fixture(scope="module", params=COMMANDS)
def command(request):
    return COMMANDS[request.param]


@pytest.fixture(scope="module")
def started_rank(command):
    yield from serve_module(command)


@pytest.fixture
def warden(started_rank):
    """The warden of each rank program in turn, at the start of a case."""
    return begin_case(started_rank)


@pytest.fixture(scope="module")
def started_odd_rank():
    yield from serve_module([*RUN_RANK, str(Path(__file__).with_name("odd_subject.py"))])


@pytest.fixture
def odd_warden(started_odd_rank):
    """The warden of a Python rank whose subject evaluates any expression."""
    return begin_case(started_odd_rank)


def build(warden, *arguments, **options):
    assert warden.build(*arguments, **options) == {}


def test_hello(warden):
    assert warden.hello_reply["protocol"] == 1
    assert {"torch", "backend"} <= set(warden.hello_reply["versions"])
    assert {"gather", "save_async", "load", "train"} <= set(warden.hello_reply["functions"])
    assert {"cpu", "meta"} <= set(warden.hello_reply["devices"])


def test_trees_keep_their_types_and_bits(warden):
    tree = dict_node(
        plain=[None, True, 1, -(2**63), "h\u00e9\0\U0001f600"],
        floats={"tuple": [{"float": 1 << 63}, {"float": 0x7FF8000000000123}]},
        raw={"bytes": "00ff"},
        keys={"dict": [[25, {"dict": []}], ["25", {"tuple": []}]]},
    )
    build(warden, "s", tree)
    states, _ = warden.report("s", "absent")
    assert list(states) == ["s"]
    assert repr(states["s"]["tree"]) == repr(tree)


def test_a_view_is_reported_row_major_beside_its_watched_buffer(warden):
    data = bytes(range(16))
    view = tensor([2, 2], "bfloat16", start=1, strides=[1, 4])
    build(warden, "s", dict_node(a={"tensor": 0}, b={"tensor": 0}), [view], [data], watched=True)
    states, blobs = warden.report("s")
    (a,), (b,) = (each["locals"] for each in states["s"]["tensors"])
    assert (a["strides"], a["address"]) == ([1, 4], b["address"])
    assert blobs[a["blob"]] == bytes([2, 3, 10, 11, 4, 5, 12, 13])
    assert blobs[states["s"]["watched"][0]] == data


@pytest.mark.parametrize(
    "dtype, size",
    {"float8_e5m2": 1, "uint16": 2, "complex32": 4, "uint64": 8, "complex128": 16}.items(),
)
def test_every_element_size(warden, dtype, size):
    data = bytes(range(32))
    build(warden, "s", ONE_TENSOR, [tensor([32 // size], dtype)], [data])
    states, blobs = warden.report("s")
    assert (states["s"]["tensors"][0]["dtype"], blobs) == (dtype, [data])


def test_a_large_blob_is_checksums_and_can_be_fetched(warden):
    data = os.urandom(65536 + 100)
    build(warden, "s", ONE_TENSOR, [tensor([len(data)])], [data])
    _, blobs = warden.report("s")
    sums = struct.pack("<II", zlib.crc32(data[:65536]), zlib.crc32(data[65536:]))
    assert blobs == [sums]
    warden.send("fetch", blob=0, block=1)
    assert warden.receive() == ({}, data[65536:])


@pytest.mark.parametrize(
    "kind, more",
    {
        "mesh": {**ON_MESH, "placements": [{"kind": "shard", "dim": 0, "factor": 1}]},
        "flat": {**ON_MESH, "padded_length": 4},
        "shards": {"shards": [{"rank": 0, "offset": [0], "size": [4]}]},
    }.items(),
)
def test_sharded_tensors(warden, kind, more):
    build(warden, "s", ONE_TENSOR, [tensor([4], kind=kind, more=more)], [b"abcd"])
    states, blobs = warden.report("s")
    (found,) = states["s"]["tensors"]
    assert (found["sharded"], found["shape"], blobs) == (True, [4], [b"abcd"])
    if "placements" not in found:
        box = {"offset": [0], "size": [4], "at": [0]}
        assert found["locals"][0]["boxes"] == [box]


def test_meta_has_no_bytes(warden):
    buffers = [{"bytes": 4, "device": "meta", "watched": False}]
    fields = {"tree": ONE_TENSOR, "tensors": [tensor([4], device="meta")], "buffers": buffers}
    assert warden.ask("build", state="s", **fields) == {}
    states, blobs = warden.report("s")
    assert (states["s"]["tensors"][0]["device"], blobs) == ("meta", [])


def test_overwrite_is_in_place_and_shows_under_an_alias(warden):
    build(warden, "s", {"tuple": [{"tensor": 0}, 1]}, [tensor([2], strides=[2])], [b"abc"], True)
    assert warden.ask("alias", state="same", of="s") == {}
    tree = {"tuple": [{"tensor": 0}, "new"]}
    assert warden.ask("overwrite", b"XY", state="s", tree=tree) == {}
    states, blobs = warden.report("same")
    assert (states["same"]["tree"], blobs) == (tree, [b"XY", b"XbY"])


def test_a_pending_tensor_is_poison_until_the_result_has_been_read(warden):
    build(warden, "s", ONE_TENSOR, [tensor([2])], [b"ab"])
    assert warden.ask("unsettle", state="s", tensors=[[["t"]]]) == {}
    for pending, data in ((True, b"\xdb\xdb"), (False, b"ab")):
        states, blobs = warden.report("s")
        found = states["s"]["tensors"][0].get("pending", False)
        assert (found, blobs) == (pending, [data])


def test_a_call_waits_and_its_result_survives_a_drop_of_its_source(warden):
    build(warden, "s", ONE_TENSOR, [tensor([2])], [b"ab"])
    warden.ask("unsettle", state="s", tensors=[[["t"]]])
    assert warden.call("local", "s", into="part") == {}
    assert warden.seconds > 0
    assert warden.report("part")[1] == [b"ab"]
    warden.ask("drop", state="s")
    states, blobs = warden.report("part", "s")
    assert (list(states), blobs) == (["part"], [b"ab"])


def test_a_refusal(warden):
    build(warden, "s", ONE_TENSOR, [tensor([2])], [b"ab"])
    reply = warden.call("load", into="s", checkpoint=warden.folder + "/none")
    assert reply["raised"]["category"] == "refusal", reply


def test_requests_may_be_sent_ahead_and_survive_a_skip_and_a_harness_error(warden):
    skipped = warden.build("s", ONE_TENSOR, [tensor([2], "float3")], [b"ab"])
    assert "float3" in skipped["skip"]
    warden.send("dance", b"unread payload")
    warden.send("drop", state="never_built")
    assert "dance" in warden.receive()[0]["fault"]
    assert warden.receive() == ({}, b"")


def test_an_unknown_device_is_a_skip(command):
    with closing(FakeWarden(command)) as warden:
        assert "skip" in warden.hello(device="abacus")


def evaluate(warden, code):
    """Evaluates `code` on a pending state. Returns the reply, the result and the result's blobs."""
    warden.ask("drop")
    build(warden, "s", ONE_TENSOR, [tensor([2])], [b"ab"])
    warden.ask("unsettle", state="s", tensors=[[["t"]]])
    reply = warden.call("local", "s", {"code": code}, into="result")
    states, blobs = warden.report("result")
    return reply, states.get("result"), blobs


@pytest.mark.parametrize(
    "code",
    [
        "numpy.float64(1)",
        "2**63",
        "{True: 1}",
        "{(1, 2): 1}",
        "chr(0xD800)",
        "torch.Size([1])",
        "bytearray(1)",
        "torch.ones(2).to_sparse()",
        "freed()",
    ],
)
def test_values_outside_the_contract_are_other(odd_warden, code):
    reply, result, _ = evaluate(odd_warden, code)
    assert reply == {}
    assert list(result["tree"]) == ["other"], code


def test_a_cycle_is_other(odd_warden):
    _, result, _ = evaluate(odd_warden, "cycle()")
    assert result["tree"] == [{"other": "a list that contains itself"}]


def test_dict_subclasses_and_parameters_count(odd_warden):
    _, result, blobs = evaluate(
        odd_warden, "collections.OrderedDict(t=torch.nn.Parameter(torch.ones(1)))"
    )
    assert (result["tree"], blobs) == (ONE_TENSOR, [struct.pack("<f", 1)])


@pytest.mark.parametrize(
    "code, pending, data",
    [
        ("state['t'][:1]", True, b"\xdb"),
        ("state['t'].elem.clone()", False, b"\xdb\xdb"),
        ("state['t'][:1].wait()", False, b"a"),
        ("(state['t'].wait(), state['t'])[1]", False, b"ab"),
        ("state['t'].clone()", False, b"ab"),
    ],
)
def test_only_a_wait_completes_a_collective(odd_warden, code, pending, data):
    _, result, blobs = evaluate(odd_warden, code)
    assert (result["tensors"][0]["pending"], blobs) == (pending, [data])


def test_dropped_memory_is_poisoned(odd_warden):
    evaluate(odd_warden, "vars(numpy).setdefault('kept', state['t'].wait()).clone()")
    _, _, blobs = evaluate(odd_warden, "vars(numpy).pop('kept')")
    assert blobs == [b"\xdb\xdb"]


@pytest.mark.parametrize(
    "code, category",
    {
        "throw(ValueError('no'))": "refusal",
        "from_dcp(KeyError('no'))": "refusal",
        "torch.ones(1, device='meta').cpu()": "refusal",
        "len(1)": "programming",
        "throw(SystemExit())": "programming",
        "from_dcp(AttributeError('no'))": "programming",
        "throw(RuntimeError('Timed out waiting 5ms for recv'))": "connection",
        "from_dcp(TimeoutError())": "connection",
        "throw(ValueError('no'), ConnectionResetError())": "connection",
    }.items(),
)
def test_categories(odd_warden, code, category):
    assert evaluate(odd_warden, code)[0]["raised"]["category"] == category, code


def test_not_implemented_is_a_skip(odd_warden):
    assert evaluate(odd_warden, "throw(NotImplementedError('later'))")[0] == {"skip": "later"}


def test_load_gets_the_documented_arguments(odd_warden):
    odd_warden.call("load", options={"own": 1}, into="new", checkpoint="folder")
    expected = dict_node(state=None, path="folder", options=["cast", "group", "own", "strict"])
    assert odd_warden.report("new")[0]["new"]["tree"] == expected


def test_a_call_needs_only_its_own_keys_and_ignores_others(odd_warden):
    fields = {"function": "load", "checkpoint": "folder", "into": "new", "timeout": 20}
    assert list(odd_warden.ask("call", **fields, peer=3, no_such_key=1)) == ["seconds"]
    expected = dict_node(state=None, path="folder", options=["cast", "group", "strict"])
    assert odd_warden.report("new")[0]["new"]["tree"] == expected
