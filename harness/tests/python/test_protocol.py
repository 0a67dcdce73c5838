"""One suite for both rank programs, and one for what only Python can return or raise."""

import os
import struct
import sys
import unittest
import zlib

from fake_warden import FakeWarden, dict_node, tensor
from runs import HERE, ROOT

RUN_RANK = [sys.executable, "-B", str(ROOT / "harness/python/run_rank.py")]
ONE_TENSOR = dict_node(t={"tensor": 0})
ON_MESH = {"mesh": [1], "coordinate": [0]}


class RankTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.warden = FakeWarden(cls.command())
        cls.addClassCleanup(cls.hang_up)
        cls.hello = cls.warden.hello()

    @classmethod
    def hang_up(cls):
        assert cls.warden.close() == 0, "a rank whose warden has gone must exit cleanly"

    def setUp(self):
        self.assertEqual(self.warden.ask("drop"), {})
        self.assertEqual(self.warden.ask("group", members=[0], mesh=[1], timeout=20), {})

    def build(self, *arguments, **options):
        self.assertEqual(self.warden.build(*arguments, **options), {})


class EveryRank:
    def test_hello(self):
        self.assertEqual(self.hello["protocol"], 1)
        self.assertLessEqual({"torch", "backend"}, set(self.hello["versions"]))
        self.assertEqual(len(set(self.hello["functions"])), 15)
        self.assertLessEqual({"cpu", "meta"}, set(self.hello["devices"]))

    def test_trees_keep_their_types_and_bits(self):
        tree = dict_node(
            plain=[None, True, 1, -(2**63), "h\u00e9\0\U0001f600"],
            floats={"tuple": [{"float": 1 << 63}, {"float": 0x7FF8000000000123}]},
            raw={"bytes": "00ff"},
            keys={"dict": [[25, {"dict": []}], ["25", {"tuple": []}]]},
        )
        self.build("s", tree)
        states, _ = self.warden.report("s", "absent")
        self.assertEqual(list(states), ["s"])
        self.assertEqual(repr(states["s"]["tree"]), repr(tree))

    def test_a_view_is_reported_row_major_beside_its_watched_buffer(self):
        data = bytes(range(16))
        view = tensor([2, 2], "bfloat16", start=1, strides=[1, 4])
        self.build("s", dict_node(a={"tensor": 0}, b={"tensor": 0}), [view], [data], watched=True)
        states, blobs = self.warden.report("s")
        (a,), (b,) = (each["locals"] for each in states["s"]["tensors"])
        self.assertEqual((a["strides"], a["address"]), ([1, 4], b["address"]))
        self.assertEqual(blobs[a["blob"]], bytes([2, 3, 10, 11, 4, 5, 12, 13]))
        self.assertEqual(blobs[states["s"]["watched"][0]], data)

    def test_every_element_size(self):
        data = bytes(range(32))
        sizes = {"float8_e5m2": 1, "uint16": 2, "complex32": 4, "uint64": 8, "complex128": 16}
        for dtype, size in sizes.items():
            self.build("s", ONE_TENSOR, [tensor([32 // size], dtype)], [data])
            states, blobs = self.warden.report("s")
            self.assertEqual((states["s"]["tensors"][0]["dtype"], blobs), (dtype, [data]))

    def test_a_large_blob_is_checksums_and_can_be_fetched(self):
        data = os.urandom(65536 + 100)
        self.build("s", ONE_TENSOR, [tensor([len(data)])], [data])
        _, blobs = self.warden.report("s")
        sums = struct.pack("<II", zlib.crc32(data[:65536]), zlib.crc32(data[65536:]))
        self.assertEqual(blobs, [sums])
        self.warden.send("fetch", blob=0, block=1)
        self.assertEqual(self.warden.receive(), ({}, data[65536:]))

    def test_sharded_tensors(self):
        kinds = {
            "mesh": {**ON_MESH, "placements": [{"kind": "shard", "dim": 0, "factor": 1}]},
            "flat": {**ON_MESH, "padded_length": 4},
            "shards": {"shards": [{"rank": 0, "offset": [0], "size": [4]}]},
        }
        for kind, more in kinds.items():
            self.build("s", ONE_TENSOR, [tensor([4], kind=kind, more=more)], [b"abcd"])
            states, blobs = self.warden.report("s")
            (found,) = states["s"]["tensors"]
            self.assertEqual((found["sharded"], found["shape"], blobs), (True, [4], [b"abcd"]))
            if "placements" not in found:
                box = {"offset": [0], "size": [4], "at": [0]}
                self.assertEqual(found["locals"][0]["boxes"], [box])

    def test_meta_has_no_bytes(self):
        buffers = [{"bytes": 4, "device": "meta", "watched": False}]
        fields = {"tree": ONE_TENSOR, "tensors": [tensor([4], device="meta")], "buffers": buffers}
        self.assertEqual(self.warden.ask("build", state="s", **fields), {})
        states, blobs = self.warden.report("s")
        self.assertEqual((states["s"]["tensors"][0]["device"], blobs), ("meta", []))

    def test_overwrite_is_in_place_and_shows_under_an_alias(self):
        self.build("s", {"tuple": [{"tensor": 0}, 1]}, [tensor([2], strides=[2])], [b"abc"], True)
        self.assertEqual(self.warden.ask("alias", state="same", of="s"), {})
        tree = {"tuple": [{"tensor": 0}, "new"]}
        self.assertEqual(self.warden.ask("overwrite", b"XY", state="s", tree=tree), {})
        states, blobs = self.warden.report("same")
        self.assertEqual((states["same"]["tree"], blobs), (tree, [b"XY", b"XbY"]))

    def test_a_pending_tensor_is_poison_until_the_result_has_been_read(self):
        self.build("s", ONE_TENSOR, [tensor([2])], [b"ab"])
        self.assertEqual(self.warden.ask("unsettle", state="s", tensors=[[["t"]]]), {})
        for pending, data in ((True, b"\xdb\xdb"), (False, b"ab")):
            states, blobs = self.warden.report("s")
            found = states["s"]["tensors"][0].get("pending", False)
            self.assertEqual((found, blobs), (pending, [data]))

    def test_a_call_waits_and_its_result_survives_a_drop_of_its_source(self):
        self.build("s", ONE_TENSOR, [tensor([2])], [b"ab"])
        self.warden.ask("unsettle", state="s", tensors=[[["t"]]])
        self.assertEqual(self.warden.call("local", "s", into="part"), {})
        self.assertGreater(self.warden.seconds, 0)
        self.assertEqual(self.warden.report("part")[1], [b"ab"])
        self.warden.ask("drop", state="s")
        states, blobs = self.warden.report("part", "s")
        self.assertEqual((list(states), blobs), (["part"], [b"ab"]))

    def test_a_refusal(self):
        self.build("s", ONE_TENSOR, [tensor([2])], [b"ab"])
        answer = self.warden.call("load", into="s", checkpoint=self.warden.folder + "/none")
        self.assertEqual(answer["raised"]["category"], "refusal", answer)

    def test_requests_may_be_sent_ahead_and_survive_a_skip_and_a_fault(self):
        skipped = self.warden.build("s", ONE_TENSOR, [tensor([2], "float3")], [b"ab"])
        self.assertIn("float3", skipped["skip"])
        self.warden.send("dance", b"unread payload")
        self.warden.send("drop", state="never_built")
        self.assertIn("dance", self.warden.receive()[0]["fault"])
        self.assertEqual(self.warden.receive(), ({}, b""))

    def test_an_unknown_device_is_a_skip(self):
        warden = FakeWarden(self.command())
        self.addCleanup(warden.close)
        self.assertIn("skip", warden.hello(device="abacus"))


class CppRank(EveryRank, RankTest):
    @staticmethod
    def command():
        return [os.environ["SHARDPROOF_REFERENCE"]]


class PythonRank(EveryRank, RankTest):
    @staticmethod
    def command():
        return [*RUN_RANK, "pytorch"]


class PythonValues(RankTest):
    @staticmethod
    def command():
        return [*RUN_RANK, str(HERE / "odd_subject.py")]

    def evaluate(self, code):
        self.warden.ask("drop")
        self.build("s", ONE_TENSOR, [tensor([2])], [b"ab"])
        self.warden.ask("unsettle", state="s", tensors=[[["t"]]])
        answer = self.warden.call("local", "s", {"code": code}, into="result")
        states, self.blobs = self.warden.report("result")
        self.result = states.get("result")
        return answer

    def test_values_outside_the_contract_are_other(self):
        for code in (
            "numpy.float64(1)",
            "2**63",
            "{True: 1}",
            "{(1, 2): 1}",
            "chr(0xD800)",
            "torch.Size([1])",
            "bytearray(1)",
            "torch.ones(2).to_sparse()",
            "freed()",
        ):
            self.assertEqual(self.evaluate(code), {})
            self.assertEqual(list(self.result["tree"]), ["other"], code)
        self.evaluate("cycle()")
        self.assertEqual(self.result["tree"], [{"other": "a list that contains itself"}])

    def test_dict_subclasses_and_parameters_count(self):
        self.evaluate("collections.OrderedDict(t=torch.nn.Parameter(torch.ones(1)))")
        self.assertEqual((self.result["tree"], self.blobs), (ONE_TENSOR, [struct.pack("<f", 1)]))

    def test_only_a_wait_delivers(self):
        for code, pending, data in (
            ("state['t'][:1]", True, b"\xdb"),
            ("state['t'].elem.clone()", False, b"\xdb\xdb"),
            ("state['t'][:1].wait()", False, b"a"),
            ("(state['t'].wait(), state['t'])[1]", False, b"ab"),
            ("state['t'].clone()", False, b"ab"),
        ):
            self.evaluate(code)
            self.assertEqual((self.result["tensors"][0]["pending"], self.blobs), (pending, [data]))

    def test_dropped_memory_is_poisoned(self):
        self.evaluate("vars(numpy).setdefault('kept', state['t'].wait()).clone()")
        self.evaluate("vars(numpy).pop('kept')")
        self.assertEqual(self.blobs, [b"\xdb\xdb"])

    def test_categories(self):
        for code, category in {
            "throw(ValueError('no'))": "refusal",
            "from_dcp(KeyError('no'))": "refusal",
            "torch.ones(1, device='meta').cpu()": "refusal",
            "len(1)": "programming",
            "throw(SystemExit())": "programming",
            "from_dcp(AttributeError('no'))": "programming",
            "throw(RuntimeError('Timed out waiting 5ms for recv'))": "connection",
            "from_dcp(TimeoutError())": "connection",
            "throw(ValueError('no'), ConnectionResetError())": "connection",
        }.items():
            self.assertEqual(self.evaluate(code)["raised"]["category"], category, code)

    def test_not_implemented_is_a_skip(self):
        self.assertEqual(self.evaluate("throw(NotImplementedError('later'))"), {"skip": "later"})

    def test_load_gets_the_documented_arguments(self):
        self.warden.call("load", options={"own": 1}, into="new", checkpoint="folder")
        expected = dict_node(state=None, path="folder", options=["cast", "group", "own", "strict"])
        self.assertEqual(self.warden.report("new")[0]["new"]["tree"], expected)
