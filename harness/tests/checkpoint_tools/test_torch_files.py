"""Single files of torch.save, in every form that PyTorch writes them."""

import argparse
import collections
import hashlib
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from safetensors.torch import save_file
from single_rank import single_rank
from tool_runs import expect, listing
from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

from driver import BINARY

FORMS = {
    "zip": {},
    "legacy": {"_use_new_zipfile_serialization": False},
    "protocol_5": {"pickle_protocol": 5},
}


class Tagged(torch.Tensor):
    pass


def save(cli, value, name="a.pt", **options):
    torch.save(value, cli.folder / name, **options)
    return cli.folder / name


def views():
    flat = torch.arange(24.0)
    grid = flat.view(4, 6)
    return {
        "flat": flat,
        "tied": flat,
        "part": flat[5:9],
        "turned": grid.t(),
        "column": grid[:, 2],
        "expanded": flat[:3].expand(2, 3),
        "conjugate": torch.tensor([1 + 2j]).conj(),
        "scalar": torch.tensor(float("nan")),
        "empty": torch.empty(0, 3),
        "half": torch.nn.Parameter(grid.bfloat16()),
        "mask": flat > 3,
    }


def module(number):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
    model[0].owner = [model]  # A cycle.
    model[0].bias.data[1] = number
    return model


def stepped_optimizer(number):
    weight = torch.nn.Parameter(torch.ones(2))
    weight.grad = torch.full((2,), float(number))
    optimizer = torch.optim.Adam([weight])
    optimizer.step()
    return optimizer


def with_attribute(tensor, number):
    tensor.note = number
    return tensor


def quantized(number, scale=0.5):
    return torch.quantize_per_tensor(torch.tensor([1.0, number]), scale, 0, torch.qint8)


# Each makes a value from the number 1 or 2, and has what `diff` must say of the two.
VALUES = {
    "module": (module, "'v._modules.0._parameters.bias'  1 of 2 elements"),
    "optimizer": (stepped_optimizer, "'v.state.0.value.exp_avg'"),
    "arguments": (lambda n: argparse.Namespace(rate=n / 10), "'v.rate'  0.1 against 0.2"),
    "integer_keys": (lambda n: {0: {(1, 2): n}}, "'v.0.(1, 2)'  1 against 2"),
    "numpy_scalar": (np.float32, "numpy.float32(1) against numpy.float32(2)"),
    "numpy_half": (lambda n: np.float16(-n / 4), "numpy.float16(-0.25) against"),
    "numpy_state": (lambda n: np.random.RandomState(n).get_state(), "uint32 [624]: 1, "),
    "long_array": (lambda n: np.r_[np.zeros(9000), n], "f03f) against ..."),
    "wide_integer": (lambda n: -(n << 127), f"{-(1 << 127)} against {-(1 << 128)}"),
    "set": (lambda n: {"a", n}, "set({'a', 1}) against set({'a', 2})"),
    "deque": (lambda n: collections.deque([n]), "extend([1]) against"),
    "counter": (lambda n: collections.Counter({30: n}), "'v.30'  1 against 2"),
    "bytes": (lambda n: bytes([255, n]), r"b'\xff\x01' against"),
    "dtype": (lambda n: [torch.half, torch.float][n - 1], "torch.float16 against torch.float32"),
    "sparse": (lambda n: torch.tensor([0.0, n]).to_sparse(), "'v.values'"),
    "compressed": (lambda n: torch.tensor([[0.0, n]]).to_sparse_csr(), "'v.values'"),
    "quantized": (quantized, "'v.int_repr'"),
    "scale": (lambda n: quantized(1, n), "'v.scale'"),
    "nested": (lambda n: torch.nested.nested_tensor([torch.ones(n)]), "'v.__args__.0'"),
    "meta": (lambda n: torch.empty(n, device="meta"), "meta tensor(torch.float32, (1,))"),
    "float8": (lambda n: torch.full((1,), n).to(torch.float8_e5m2), "1 against 2"),
    "subclass": (lambda n: torch.full((1,), n).as_subclass(Tagged), "'v'  1 of 1 element"),
    "attribute": (lambda n: with_attribute(torch.ones(1), n), "'v.note'  1 against 2"),
    "storage": (lambda n: torch.full((1,), n).untyped_storage(), "'v'  1 of 8 elements"),
}


@pytest.mark.parametrize("form", FORMS)
def test_tensors_have_the_bytes_that_pytorch_sees(cli, form):
    path = save(cli, views(), **FORMS[form])
    items = listing(cli, path, "--sha256")["items"]
    for key, tensor in views().items():
        plain = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor.detach())
        digest = hashlib.sha256(plain.flatten().view(torch.uint8).numpy().tobytes()).hexdigest()
        assert (items[key]["shape"], items[key]["sha256"]) == (list(tensor.shape), digest), key
    expect(cli, 0, "well formed: " if form == "legacy" else "intact: ", "verify", path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", VALUES)
def test_any_value_equals_its_copy_and_differs_from_another(cli, kind, form):
    make, message = VALUES[kind]
    first = save(cli, {"v": make(1)}, "first.pt", **FORMS[form])
    expect(cli, 0, "", "verify", first)
    expect(cli, 0, "", "inspect", first, "--sha256")
    expect(cli, 0, "equal: ", "diff", first, save(cli, {"v": make(1)}, "same.pt"))
    expect(cli, 1, message, "diff", first, save(cli, {"v": make(2)}, "other.pt"))


def test_a_dtensor_is_compared_by_its_local_part(cli):
    with single_rank():
        mesh = init_device_mesh("cpu", (1,))
        a, b, c = (
            save(cli, {"w": distribute_tensor(torch.full((2,), n), mesh, [Shard(0)])}, name)
            for n, name in [(1.0, "a.pt"), (1.0, "b.pt"), (2.0, "c.pt")]
        )
    expect(cli, 0, "equal: ", "diff", a, b)
    expect(cli, 1, "'w._local_tensor'  2 of 2", "diff", a, c)


def test_nothing_that_a_pickle_names_is_run(cli):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(cli.folder / "made"),)

    path = save(cli, {"call": Call()})
    for command in (["verify"], ["inspect"], ["diff", path]):
        expect(cli, 0, "", *command, path)
    assert not (cli.folder / "made").exists()


@pytest.mark.parametrize("form", ["zip", "legacy"])
def test_a_file_that_is_cut_anywhere_is_damaged(cli, form):
    data = save(cli, {"w": torch.ones(40), "step": 3}, **FORMS[form]).read_bytes()
    for size in [*range(0, len(data), 37), 15, len(data) - 1]:
        expect(cli, 1, "DAMAGED", "verify", cli.write(data[:size], "cut.pt"))
    expect(cli, 1, "DAMAGED", "verify", cli.write(bytes(64) + data[64:], "zeroed.pt"))


def test_a_flipped_bit_names_the_key_even_outside_the_view(cli):
    path = save(cli, {"other": torch.zeros(2), "view": torch.tensor([1.0, 1234.5])[:1]})
    data = bytearray(path.read_bytes())
    data[data.index(np.float32(1234.5).tobytes())] ^= 1
    path.write_bytes(data)
    for command in (["verify"], ["inspect", "--sha256"], ["diff", path]):
        expect(cli, 1, f"DAMAGED  'view' in {path}: data/1 has CRC32", *command, path)


def test_a_file_without_checksums_is_only_well_formed(cli):
    torch.serialization.set_crc32_options(False)
    try:
        path = save(cli, views())
    finally:
        torch.serialization.set_crc32_options(True)
    expect(cli, 0, "well formed: ", "verify", path)


@pytest.mark.parametrize("form", ["zip", "legacy"])
def test_a_file_is_known_by_its_contents(cli, form):
    path = save(cli, torch.ones(2), "state", **FORMS[form])
    with zipfile.ZipFile(cli.folder / "backup.zip", "w") as backup:
        backup.write(path, "run/data.pkl")
    expect(cli, 0, ["read  state: ", "NOT JUDGED  backup.zip"], "verify", cli.folder)
    os.truncate(path, 200)
    expect(cli, 1, "cut short", "verify", path)


def test_weights_that_were_never_gathered_are_damage(cli):
    path = save(cli, {"weight": torch.empty(0)}, "pytorch_model.bin")
    for target in (path, cli.folder):
        expect(cli, 1, "none of its tensors has data", "verify", target)


def test_a_file_that_was_zipped_again_is_read(cli, monkeypatch):
    path = save(cli, views())
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 8)

    def rezipped(edit):
        again = cli.folder / "again.pt"
        with zipfile.ZipFile(path) as old, zipfile.ZipFile(again, "w", zipfile.ZIP_DEFLATED) as new:
            new.comment = b"packed again"
            new.writestr("a/", b"")
            for name in old.namelist():
                if (data := edit(name, old.read(name))) is not None:
                    new.writestr(name, data)
        return again

    expect(cli, 0, "intact: ", "verify", rezipped(lambda name, data: data))
    expect(cli, 0, "equal: 11", "diff", path, cli.folder / "again.pt")
    lacking = rezipped(lambda name, data: None if name == "a/data/0" else data)
    expect(cli, 1, "no entry data/0", "verify", lacking)
    short = rezipped(lambda name, data: data[:8] if name == "a/data/0" else data)
    expect(cli, 1, "data/0 has 8 bytes, but the pickle expects 96", "verify", short)


@pytest.mark.filterwarnings("ignore")
def test_torchscript_is_named_and_its_code_counts(cli):
    for name, layer in [("a.pt", torch.nn.ReLU), ("b.pt", torch.nn.Tanh)]:
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(2, 2), layer())
        torch.jit.save(torch.jit.trace(model, torch.ones(2)), cli.folder / name)
    expect(cli, 0, ["(torchscript)", "intact: "], "verify", cli.folder / "a.pt")
    assert listing(cli, cli.folder / "a.pt")["items"]["0.weight"]["shape"] == [2, 2]
    expect(cli, 1, "DIFFERS  'code/", "diff", cli.folder / "a.pt", cli.folder / "b.pt")


@pytest.mark.filterwarnings("ignore")
def test_formats_are_compared_with_each_other(cli):
    state = {"model": module(1).state_dict(), "optim": stepped_optimizer(1).state_dict()}
    state["extra"] = (torch.ones(2), np.int64(3), {"a": 1})
    dcp.save(state, checkpoint_id=cli.folder / "dcp", no_dist=True)
    expect(cli, 0, "equal: ", "diff", save(cli, state), cli.folder / "dcp")
    save_file(state["model"], cli.folder / "model.safetensors")
    expect(cli, 0, "equal: 7", "diff", cli.folder / "model.safetensors", save(cli, state["model"]))


def test_a_tolerance_allows_a_cast_but_no_other_integer(cli):
    special = torch.tensor([0.1, float("nan"), float("inf"), 1e-9])
    first = save(cli, {"w": special, "z": torch.tensor([0.1 + 1j]), "rate": [0.1]})
    cast = {"w": special.half(), "z": torch.tensor([0.1 + 1j], dtype=torch.complex128)}
    second = save(cli, {**cast, "rate": [0.100001]}, "b.pt")
    expect(cli, 1, ["float32 [4] against float16 [4]", "--rtol"], "diff", first, second)
    expect(cli, 1, "first at [3]: 1e-09 against 0", "diff", first, second, "--rtol", 1e-3)
    expect(cli, 0, "equal within", "diff", first, second, "--rtol", 1e-3, "--atol", 1e-8)
    for one, other in [(1000, 1001), (0.5, float("nan")), (1e4, float("inf")), (1j, 2j)]:
        files = save(cli, torch.tensor(one)), save(cli, torch.tensor(other), "b.pt")
        expect(cli, 1, "1 of 1 element", "diff", *files, "--rtol", 0.1)


@pytest.mark.parametrize("form", ["zip", "legacy"])
def test_memory_stays_small_even_for_a_whole_module(cli, form):
    path = save(cli, torch.nn.Embedding.from_pretrained(torch.zeros(32 << 10, 1024)), **FORMS[form])
    # A child's peak starts at its parent's, so the parent has to be a fresh, small process.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    for arguments in (["verify", path], ["inspect", path, "--sha256"], ["diff", path, path]):
        output = subprocess.check_output([sys.executable, "-c", measure, BINARY, *arguments])
        assert int(output.split()[-1]) < 64 << 10, arguments
    path.unlink()


def test_shapes_from_takes_such_a_file(cli):
    save(cli, {"net": {"w": torch.ones(3, 2), "b": torch.ones(3, device="meta")}, "step": 1})
    scenario = """
        description = "Takes its shapes from a file."
        state.saved = { shapes_from = "a.pt" }
        state.own."net.w" = { tensor = [3, 2] }
        state.own."net.b" = { tensor = [LENGTH] }
        step = [
            { op = "save", from = "saved", checkpoint = "ckpt" },
            { op = "load", into = "own", checkpoint = "ckpt" },
        ]
    """
    expect(cli, 0, "", "list", cli.write(scenario.replace("LENGTH", "3"), "case.toml"))
    expect(cli, 2, "net.b", "list", cli.write(scenario.replace("LENGTH", "4"), "case.toml"))
