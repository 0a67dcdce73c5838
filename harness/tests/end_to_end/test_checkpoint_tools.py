"""inspect, verify and diff, on checkpoints that PyTorch wrote and on damaged copies of them."""

import hashlib
import json
import os
import shutil
import struct
import subprocess
import sys

from driver import BINARY, ROOT, CommandTest

DATA = ROOT / "impl/tests/data"
NEWEST = DATA / "torch-2.14.1"


def header_of(entries, offsets=None):
    """The start of a safetensors file, from each key's dtype, shape and length in bytes."""
    header, end = {}, 0
    for key, (dtype, shape, length) in entries.items():
        header[key] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end + length]}
        end += length
    if offsets:
        sharding = {key: {"saved_offsets": offsets} for key in entries}
        header["__metadata__"] = {"DCP_SHARDING_INFO": json.dumps(sharding)}
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text


def safetensors(tensors, offsets=None):
    entries = {key: (dtype, shape, len(data)) for key, (dtype, shape, data) in tensors.items()}
    return header_of(entries, offsets) + b"".join(data for _, _, data in tensors.values())


def floats(*values):
    return "F32", [len(values)], struct.pack(f"<{len(values)}f", *values)


class ToolTest(CommandTest):
    def expect(self, status, texts, *arguments):
        done = self.command(*arguments)
        output = done.stdout + done.stderr
        self.assertEqual(done.returncode, status, output)
        for text in [texts] if isinstance(texts, str) else texts:
            self.assertIn(text, output)
        return output

    def items(self, path, *options, status=0):
        self.expect(status, "", "inspect", path, "--json", self.folder / "items.json", *options)
        return json.loads((self.folder / "items.json").read_text(encoding="utf-8"))["items"]

    def copy(self, case):
        shutil.rmtree(self.folder / "copy", ignore_errors=True)
        return shutil.copytree(NEWEST / case / "checkpoint", self.folder / "copy")


class Samples(ToolTest):
    def test_each_is_listed_as_expected_is_intact_and_equals_itself(self):
        samples = sorted(DATA.glob("torch-*/*/expected.json"))
        self.assertGreaterEqual(len(samples), 78)
        for sample in samples:
            with self.subTest(sample=sample):
                folder = sample.parent / "checkpoint"
                expected = json.loads(sample.read_text(encoding="utf-8"))["items"]
                found = self.items(folder, "--sha256")
                self.assertEqual(set(found), set(expected))
                for key, item in expected.items():
                    fields = ["kind", "dtype", "shape", "sha256", "type", "json"]
                    # A consolidated sample's are those from before it was consolidated.
                    if "chunks" in item and sample.parent.name != "hf_consolidated":
                        item["chunks"].sort(key=lambda chunk: chunk["offsets"])
                        fields.append("chunks")
                    for field in fields:  # By repr, since 1 == 1.0 == True.
                        wanted = repr(item.get(field, "absent"))
                        self.assertEqual(repr(found[key].get(field, "absent")), wanted, key)
                self.expect(0, "", "verify", folder)
                self.expect(0, "equal: ", "diff", folder, folder)

    def test_a_folder_its_index_or_one_file_may_be_named(self):
        tied, model = NEWEST / "tied/checkpoint", NEWEST / "hf_single/checkpoint"
        self.assertEqual(self.items(tied / ".metadata", "--sha256"), self.items(tied, "--sha256"))
        self.assertEqual(self.items(model / "model.safetensors.index.json"), self.items(model))
        self.assertEqual(set(self.items(model / "model-00002-of-00002.safetensors")), {"c", "d"})
        shard = NEWEST / "hf_sharded/checkpoint/shard-00002-model-00001-of-00001.safetensors"
        self.assertEqual(self.items(shard)["a"]["shape"], [2, 4])
        here = subprocess.run([BINARY, "verify", ".metadata"], cwd=tied, capture_output=True)
        self.assertEqual(here.returncode, 0, here.stdout)

    def test_verify_says_where_there_is_no_checksum(self):
        self.assertNotIn("checksum", self.expect(0, "intact: ", "verify", DATA / "format-1"))
        self.expect(0, ["intact: 2", "index has no checksum"], "verify", NEWEST / "tied/checkpoint")
        for case in ("no_crc", "hf_single", "safetensors_format"):
            self.expect(0, "records without a checksum", "verify", NEWEST / case / "checkpoint")

    def test_keys_stay_text(self):
        key = 'a\x1b[2J\n"\\é\x9b'
        path = self.write(safetensors({key: floats(1)}), "m.safetensors")
        self.assertEqual(list(self.items(path)), [key])
        output = self.expect(0, "é", "inspect", path)
        self.assertNotIn("\x1b", output)
        self.assertEqual(output.count("\n"), 2)


class Damage(ToolTest):
    def test_a_flipped_bit_in_any_payload_names_the_file_and_the_key(self):
        for case in ("uneven", "per_rank_metadata", "objects_python", "empty_shards"):
            for name in sorted(p.name for p in (NEWEST / case).glob("checkpoint/*.distcp")):
                with self.subTest(case=case, name=name):
                    path = self.copy(case) / name
                    data = bytearray(path.read_bytes())
                    data[data.rindex(b"\x80\x02", 0, data.rindex(b"archive/byteorderFB")) + 4] ^= 1
                    path.write_bytes(data)
                    self.expect(1, ["DAMAGED  '", f"' in {path}: ", "CRC32"], "verify", path.parent)

    def test_damaged_values_fail_every_command_that_reads_them(self):
        path = self.copy("tied") / "__0_0.distcp"
        data = bytearray(path.read_bytes())
        data[data.index(b"PK\7\10", data.index(b"archive/data/0")) - 1] ^= 1
        path.write_bytes(data)
        self.expect(1, ["data/0 has CRC32", "1 problem"], "verify", path.parent)
        lines = ["data/0 has CRC32", "undecided: 0 of 2 keys found to differ, and 1 problem"]
        self.expect(1, lines, "diff", path.parent, path.parent)
        items = self.items(path.parent, "--sha256", status=1).values()
        self.assertEqual(sorted(("error" in i, "sha256" in i) for i in items), [(0, 1), (1, 0)])

    def test_losing_or_cutting_any_file_is_found(self):
        cases = ("uneven", "per_rank_metadata", "hf_single", "safetensors_format")
        for case, path in ((c, p) for c in cases for p in (NEWEST / c / "checkpoint").iterdir()):
            with self.subTest(case=case, file=path.name):
                file = self.copy(case) / path.name
                os.truncate(file, file.stat().st_size - 3)
                self.expect(1, ["DAMAGED", path.name], "verify", file.parent)
                file.unlink()
                if path.suffix != ".json":  # The weight map is optional.
                    self.expect(1, "DAMAGED", "verify", file.parent)

    def test_the_last_ranks_lost_index_is_named(self):
        folder = self.copy("per_rank_metadata")
        (folder / "__1.metadata").unlink()
        self.expect(1, "__1.metadata: the file is missing", "inspect", folder)

    def test_a_lost_safetensors_file_is_found_without_a_weight_map(self):
        folder = self.copy("hf_single")
        for name in ("model.safetensors.index.json", "model-00002-of-00002.safetensors"):
            (folder / name).unlink()
        self.expect(1, "model-00002-of-00002.safetensors is missing", "inspect", folder)
        next(self.copy("hf_sharded").glob("shard-00001*")).unlink()
        self.expect(1, "do not tile", "inspect", folder)

    def test_one_unknown_dtype_leaves_the_rest_listed(self):
        path = self.write(safetensors({"x": ("X9", [1], b"x"), "y": floats(1)}), "m.safetensors")
        items = self.items(path, "--sha256", status=1)
        self.assertIn("unknown dtype X9", items["x"]["error"])
        self.assertIn("sha256", items["y"])

    def test_bad_usage_says_why(self):
        model = safetensors({"w": floats(1)})
        self.write(model, "two/model.safetensors")
        both = self.write(model, "two/model.fp16.safetensors")
        self.expect(2, "name one of them", "inspect", both.parent)
        self.expect(2, "would replace", "inspect", both, "--json", both)
        self.expect(2, "no file or folder", "diff", both, self.folder / "absent")
        self.expect(2, "no checkpoint in", "verify", self.scratch)
        self.expect(2, "is not a checkpoint", "verify", self.write("x", "model.bin"))
        self.expect(2, "OTHER is required", "diff", both)
        pointer = self.write("version https://example.invalid/spec/v1\n", "lfs.safetensors")
        self.expect(1, "git lfs pull", "verify", pointer)


class Diff(ToolTest):
    def test_the_layout_and_the_key_rule_do_not_count(self):
        sharded = DATA / "torch-2.1.2/sharded/checkpoint"
        self.expect(0, "equal: 3", "diff", sharded, NEWEST / "safetensors_with_objects/checkpoint")
        old = DATA / "torch-2.3.1/objects/checkpoint"
        self.expect(0, "equal: 20", "diff", old, NEWEST / "objects/checkpoint")

    def test_each_kind_of_difference_is_named(self):
        nan = float("nan")
        first = {"v": floats(1, 2, 0.0, nan), "s": floats(1), "d": floats(1), "a": floats(1)}
        second = {"v": floats(1, 5, -0.0, nan), "s": floats(1, 1), "d": ("U8", [1], b"\1")}
        a = self.write(safetensors({**first, "same": floats(nan)}), "a.safetensors")
        b = self.write(safetensors({**second, "b": floats(), "same": floats(nan)}), "b.safetensors")
        lines = [
            "'v'  2 of 4 elements, first at [1]: 2 against 5",
            "'s'  float32 [1] against float32 [2]",
            "'d'  float32 [1] against uint8 [1]",
            f"'a'  only in {a}",
            f"'b'  only in {b}",
            "different: 5 of 6 keys",
        ]
        self.expect(1, lines, "diff", a, b)

    def test_a_changed_value_is_named(self):
        original = NEWEST / "no_crc/checkpoint"
        for path in self.copy("no_crc").glob("*.distcp"):
            path.write_bytes(path.read_bytes().replace(b"\x80\x02K\x07.", b"\x80\x02K\x08."))
        self.expect(1, "'step'  7 against 8", "diff", original, self.folder / "copy")


class Large(ToolTest):
    def test_many_column_shards_span_several_windows(self):
        rows, width, shards = 2500, 100, 40
        whole = os.urandom(rows * width * shards)
        for shard in range(shards):
            starts = range(shard * width, len(whole), width * shards)
            data = b"".join(whole[start : start + width] for start in starts)
            file = safetensors({"w": ("U8", [rows, width], data)}, [0, shard * width])
            self.write(file, f"cut/{shard}.safetensors")
        items = self.items(self.folder / "cut", "--sha256")
        self.assertEqual(items["w"]["sha256"], hashlib.sha256(whole).hexdigest())
        changed = whole[:-2] + bytes([whole[-2] ^ 1, whole[-1]])
        other = self.write(safetensors({"w": ("U8", [rows, 4000], changed)}), "w.safetensors")
        self.expect(1, "first at [2499, 3998]", "diff", self.folder / "cut", other)

    def test_progress_is_shown_and_memory_stays_small(self):
        size = 384 << 20
        path = self.write(header_of({"w": ("F32", [size // 4], size)}), "sparse.safetensors")
        os.truncate(path, path.stat().st_size + size)
        # A child's peak starts at its parent's, so the parent has to be a fresh, small process.
        measure = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        for arguments in (["verify", path], ["inspect", path, "--sha256"], ["diff", path, path]):
            command = [sys.executable, "-c", measure, BINARY, *arguments]
            done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
            self.assertIn("50% of 384", done.stderr)
            self.assertLess(int(done.stdout.split()[-1]), 64 << 10, arguments)
