"""inspect, verify and diff, on checkpoints that PyTorch wrote and on damaged copies of them."""

import hashlib
import json
import os
import shutil
import struct
import subprocess
import sys

import pytest
from checkpoint_tools.tool_runs import expect

from driver import BINARY, ROOT

DATA = ROOT / "impl/tests/data"
NEWEST = DATA / "torch-2.14.1"
SAMPLES = sorted(DATA.glob("torch-*/*/expected.json"))


def files_of(pattern, *cases):
    """Returns (case, file name) for the files of those sample checkpoints that match."""
    return [
        (case, path.name)
        for case in cases
        for path in sorted((NEWEST / case / "checkpoint").glob(pattern))
    ]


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


def inspect_items(cli, path, *options, status=0):
    expect(cli, status, "", "inspect", path, "--json", cli.folder / "items.json", *options)
    return json.loads((cli.folder / "items.json").read_text(encoding="utf-8"))["items"]


def copy(cli, case):
    shutil.rmtree(cli.folder / "copy", ignore_errors=True)
    return shutil.copytree(NEWEST / case / "checkpoint", cli.folder / "copy")


def test_the_samples_are_found():
    assert len(SAMPLES) >= 78


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: str(path.parent.relative_to(DATA)))
def test_a_sample_is_listed_as_expected_is_intact_and_equals_itself(cli, sample):
    folder = sample.parent / "checkpoint"
    expected = json.loads(sample.read_text(encoding="utf-8"))["items"]
    found = inspect_items(cli, folder, "--sha256")
    assert set(found) == set(expected)
    for key, item in expected.items():
        fields = ["kind", "dtype", "shape", "sha256", "type", "json"]
        # A consolidated sample's are those from before it was consolidated.
        if "chunks" in item and sample.parent.name != "hf_consolidated":
            item["chunks"].sort(key=lambda chunk: chunk["offsets"])
            fields.append("chunks")
        for field in fields:  # By repr, since 1 == 1.0 == True.
            wanted = repr(item.get(field, "absent"))
            assert repr(found[key].get(field, "absent")) == wanted, key
    expect(cli, 0, "", "verify", folder)
    expect(cli, 0, "equal: ", "diff", folder, folder)


def test_a_folder_its_index_or_one_file_may_be_named(cli):
    tied, model = NEWEST / "tied/checkpoint", NEWEST / "hf_single/checkpoint"
    assert inspect_items(cli, tied / ".metadata", "--sha256") == inspect_items(
        cli, tied, "--sha256"
    )
    assert inspect_items(cli, model / "model.safetensors.index.json") == inspect_items(cli, model)
    assert set(inspect_items(cli, model / "model-00002-of-00002.safetensors")) == {"c", "d"}
    shard = NEWEST / "hf_sharded/checkpoint/shard-00002-model-00001-of-00001.safetensors"
    assert inspect_items(cli, shard)["a"]["shape"] == [2, 4]
    here = subprocess.run([BINARY, "verify", ".metadata"], cwd=tied, capture_output=True)
    assert here.returncode == 0, here.stdout


def test_verify_says_where_there_is_no_checksum(cli):
    assert "checksum" not in expect(cli, 0, "intact: ", "verify", DATA / "format-1")
    expect(cli, 0, ["intact: 2", "index has no checksum"], "verify", NEWEST / "tied/checkpoint")
    for case in ("no_crc", "hf_single", "safetensors_format"):
        expect(cli, 0, "records without a checksum", "verify", NEWEST / case / "checkpoint")


def test_keys_stay_text(cli):
    key = 'a\x1b[2J\n"\\é\x9b'
    path = cli.write(safetensors({key: floats(1)}), "m.safetensors")
    assert list(inspect_items(cli, path)) == [key]
    output = expect(cli, 0, "é", "inspect", path)
    assert "\x1b" not in output
    assert output.count("\n") == 2


@pytest.mark.parametrize(
    "case, name",
    files_of("*.distcp", "uneven", "per_rank_metadata", "objects_python", "empty_shards"),
)
def test_a_flipped_bit_in_any_payload_names_the_file_and_the_key(cli, case, name):
    path = copy(cli, case) / name
    data = bytearray(path.read_bytes())
    data[data.rindex(b"\x80\x02", 0, data.rindex(b"archive/byteorderFB")) + 4] ^= 1
    path.write_bytes(data)
    expect(cli, 1, ["DAMAGED  '", f"' in {path}: ", "CRC32"], "verify", path.parent)


def test_damaged_values_fail_every_command_that_reads_them(cli):
    path = copy(cli, "tied") / "__0_0.distcp"
    data = bytearray(path.read_bytes())
    data[data.index(b"PK\7\10", data.index(b"archive/data/0")) - 1] ^= 1
    path.write_bytes(data)
    expect(cli, 1, ["data/0 has CRC32", "1 problem"], "verify", path.parent)
    lines = ["data/0 has CRC32", "undecided: 0 of 2 keys found to differ, and 1 problem"]
    expect(cli, 1, lines, "diff", path.parent, path.parent)
    items = inspect_items(cli, path.parent, "--sha256", status=1).values()
    assert sorted(("error" in i, "sha256" in i) for i in items) == [(0, 1), (1, 0)]


@pytest.mark.parametrize(
    "case, name", files_of("*", "uneven", "per_rank_metadata", "hf_single", "safetensors_format")
)
def test_losing_or_cutting_any_file_is_found(cli, case, name):
    file = copy(cli, case) / name
    os.truncate(file, file.stat().st_size - 3)
    expect(cli, 1, ["DAMAGED", name], "verify", file.parent)
    file.unlink()
    if file.suffix != ".json":  # The weight map is optional.
        expect(cli, 1, "DAMAGED", "verify", file.parent)


def test_the_last_ranks_lost_index_is_named(cli):
    folder = copy(cli, "per_rank_metadata")
    (folder / "__1.metadata").unlink()
    expect(cli, 1, "__1.metadata: the file is missing", "inspect", folder)


def test_a_lost_safetensors_file_is_found_without_a_weight_map(cli):
    folder = copy(cli, "hf_single")
    for name in ("model.safetensors.index.json", "model-00002-of-00002.safetensors"):
        (folder / name).unlink()
    expect(cli, 1, "model-00002-of-00002.safetensors is missing", "inspect", folder)
    next(copy(cli, "hf_sharded").glob("shard-00001*")).unlink()
    expect(cli, 1, "do not tile", "inspect", folder)


def test_one_unknown_dtype_leaves_the_rest_listed(cli):
    path = cli.write(safetensors({"x": ("X9", [1], b"x"), "y": floats(1)}), "m.safetensors")
    items = inspect_items(cli, path, "--sha256", status=1)
    assert "unknown dtype X9" in items["x"]["error"]
    assert "sha256" in items["y"]


def test_bad_usage_says_why(cli):
    model = safetensors({"w": floats(1)})
    cli.write(model, "two/model.safetensors")
    both = cli.write(model, "two/model.fp16.safetensors")
    for name in ("a", "b"):
        steps = cli.write(model, f"steps/{name}.safetensors").parent
    expect(cli, 2, "name one of them: a.safetensors, b.safetensors", "diff", steps, both)
    for bound in ("-1", "nan", "inf", "x"):
        expect(cli, 2, "--rtol", "diff", both, both, f"--rtol={bound}")
    expect(cli, 2, "would replace", "inspect", both, "--json", both)
    expect(cli, 2, "no file or folder", "diff", both, cli.folder / "absent")
    expect(cli, 2, "no checkpoint in", "verify", cli.scratch)
    expect(cli, 2, "is not a checkpoint", "verify", cli.write("x", "model.bin"))
    expect(cli, 2, "OTHER is required", "diff", both)
    pointer = cli.write("version https://example.invalid/spec/v1\n", "lfs.safetensors")
    expect(cli, 1, "git lfs pull", "verify", pointer)


def test_the_layout_and_the_key_rule_do_not_count(cli):
    sharded = DATA / "torch-2.1.2/sharded/checkpoint"
    expect(cli, 0, "equal: 3", "diff", sharded, NEWEST / "safetensors_with_objects/checkpoint")
    old = DATA / "torch-2.3.1/objects/checkpoint"
    expect(cli, 0, "equal: 20", "diff", old, NEWEST / "objects/checkpoint")


def test_each_kind_of_difference_is_named(cli):
    nan = float("nan")
    first = {"v": floats(1, 2, 0.0, nan), "s": floats(1), "d": floats(1), "a": floats(1)}
    second = {"v": floats(1, 5, -0.0, nan), "s": floats(1, 1), "d": ("U8", [1], b"\1")}
    a = cli.write(safetensors({**first, "same": floats(nan)}), "a.safetensors")
    b = cli.write(safetensors({**second, "b": floats(), "same": floats(nan)}), "b.safetensors")
    lines = [
        "'v'  2 of 4 elements, first at [1]: 2 against 5",
        "'s'  float32 [1] against float32 [2]",
        "'d'  float32 [1] against uint8 [1]",
        f"'a'  only in {a}",
        f"'b'  only in {b}",
        "different: 5 of 6 keys",
    ]
    expect(cli, 1, lines, "diff", a, b)


def test_a_changed_value_is_named(cli):
    original = NEWEST / "no_crc/checkpoint"
    for path in copy(cli, "no_crc").glob("*.distcp"):
        path.write_bytes(path.read_bytes().replace(b"\x80\x02K\x07.", b"\x80\x02K\x08."))
    expect(cli, 1, "'step'  7 against 8", "diff", original, cli.folder / "copy")


def test_many_column_shards_span_several_windows(cli):
    rows, width, shards = 2500, 100, 40
    whole = os.urandom(rows * width * shards)
    for shard in range(shards):
        starts = range(shard * width, len(whole), width * shards)
        data = b"".join(whole[start : start + width] for start in starts)
        file = safetensors({"w": ("U8", [rows, width], data)}, [0, shard * width])
        cli.write(file, f"cut/{shard}.safetensors")
    items = inspect_items(cli, cli.folder / "cut", "--sha256")
    assert items["w"]["sha256"] == hashlib.sha256(whole).hexdigest()
    changed = whole[:-2] + bytes([whole[-2] ^ 1, whole[-1]])
    other = cli.write(safetensors({"w": ("U8", [rows, 4000], changed)}), "w.safetensors")
    expect(cli, 1, "first at [2499, 3998]", "diff", cli.folder / "cut", other)


def test_progress_is_shown_and_memory_stays_small(cli):
    size = 384 << 20
    path = cli.write(header_of({"w": ("F32", [size // 4], size)}), "sparse.safetensors")
    os.truncate(path, path.stat().st_size + size)
    # A child's peak starts at its parent's, so the parent has to be a fresh, small process.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    for arguments in (["verify", path], ["inspect", path, "--sha256"], ["diff", path, path]):
        command = [sys.executable, "-c", measure, BINARY, *arguments]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
        assert "50% of 384" in done.stderr
        assert int(done.stdout.split()[-1]) < 64 << 10, arguments


def test_a_listing_replaces_only_an_earlier_listing(cli):
    model = cli.write(safetensors({"a": floats(1.0)}), "model.safetensors")
    assert inspect_items(cli, model) == inspect_items(cli, model)
    text = (ROOT / "harness/tests/samples/results-1.json").read_text(encoding="utf-8")
    results = cli.write(text, "results.json")
    expect(cli, 2, "would be lost", "inspect", model, "--json", results)
    assert results.read_text(encoding="utf-8") == text


def test_a_lost_rank_file_is_one_problem(cli):
    folder = copy(cli, "train_ddp")
    (folder / "__1_0.distcp").unlink()
    for command in (["verify"], ["inspect"], ["diff", NEWEST / "train_ddp/checkpoint"]):
        output = expect(cli, 1, "__1_0.distcp: the file is missing; that loses", *command, folder)
        assert output.count("DAMAGED") == 1


def test_a_tolerance_spans_windows_of_different_lengths(cli):
    count = 3 << 20
    wide = struct.pack("<3f", 1, 2, 3) * (count // 3)
    narrow = struct.pack("<3e", 1, 2, 3) * (count // 3)
    a = cli.write(safetensors({"w": ("F32", [count], wide)}), "a.safetensors")
    b = cli.write(safetensors({"w": ("F16", [count], narrow)}), "b.safetensors")
    expect(cli, 0, "equal within --rtol 0 --atol 0", "diff", a, b, "--rtol", "0")
    cli.write(safetensors({"w": ("F16", [count], narrow[:-2] + struct.pack("<e", 4))}), b.name)
    found = f"1 of {count} elements, first at [{count - 1}]: 3 against 4; largest difference 1"
    expect(cli, 1, found, "diff", a, b, "--rtol", "0.2")
    expect(cli, 0, "equal within", "diff", a, b, "--rtol", "0.25")
    expect(cli, 1, "4 against 3", "diff", b, a, "--rtol", "0.25")  # It is a fraction of OTHER's.
