"""inspect, verify and diff, on the folders that training libraries write."""

import json
import shutil

import pytest
import torch
from library_folders import write_all
from safetensors.torch import load_file
from tool_runs import expect, halve, listing
from transformers import GPT2LMHeadModel

pytestmark = pytest.mark.filterwarnings("ignore")

COMMANDS = [
    ("verify trainer_optimizer_cut", 1, "optimizer.pt: the zip end"),
    ("diff trainer/checkpoint-4 trainer_optimizer_stale", 1, "'state.0.step' in optimizer.pt"),
    ("diff trainer/checkpoint-4 trainer_optimizer_cut", 1, "undecided: "),
    ("diff trainer/checkpoint-2 trainer/checkpoint-4", 1, "'global_step' in trainer_state.json"),
    ("diff trainer trainer", 0, "equal: "),
    ("verify trainer_finished", 1, "checkpoint-4/model.safetensors: "),
    ("verify trainer", 0, "read  checkpoint-2/training_args.bin"),
    ("inspect trainer", 0, "checkpoint-4/rng_state.pth:"),
    ("verify peft", 0, "NOT JUDGED  README.md"),
    ("verify peft_empty", 1, "holds no tensor"),
    ("diff peft peft_other", 1, "lora_A.weight'"),
    ("verify hf_resaved", 0, "index.json: other weights; Transformers reads model.safetensors"),
    ("diff hf_single_beside_shards hf_single_newer", 0, "NOT JUDGED  model-00001-of-"),
    ("verify hf_variant", 0, "NOT JUDGED  model.fp16.safetensors: the variant fp16"),
    ("diff hf_variant hf_single/model.safetensors", 0, "equal in what was read"),
    ("diff hf_single hf_sharded", 0, "equal: "),
    ("diff hf_only_variant hf_half", 0, "equal: "),
    ("diff hf_single hf_half", 1, "--rtol and --atol allow for a cast"),
    ("diff hf_single hf_half --rtol=1e-3 --atol=1e-7", 0, "ALLOWED  'dtype' in config.json"),
    ("diff hf_single_newer hf_half --rtol=1e-3 --atol=1e-7", 1, "largest difference"),
    ("diff hf_single/model.safetensors hf_sharded", 0, "NOT JUDGED  config.json: only in"),
    ("diff hf_single hf_bin", 1, "tied to 'transformer.wte.weight'\ndifferent: 1 of"),
    ("verify hf_bin", 0, "read  pytorch_model.bin"),
    ("verify weights.pt", 0, "intact: "),
    ("verify full.pt", 0, "intact: "),
    ("diff weights.pt weights_dcp", 0, "equal: 7 keys"),
    ("verify accelerate_1", 0, "read  model_1.safetensors"),
    ("diff accelerate_1 accelerate_2", 1, "'torch_manual_seed' in random_states_0.pkl"),
    ("verify lightning", 0, "read  last.ckpt"),
    ("diff lightning/last.ckpt lightning/epoch=1.ckpt", 0, "equal: "),
    ("diff lightning/epoch=0.ckpt lightning/epoch=1.ckpt", 1, "'global_step'  2 against 4"),
    ("verify sharded.ckpt", 0, "read  meta.pt"),
]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("written")
    write_all(folder)
    return folder


def copy(cli, source):
    shutil.rmtree(cli.folder / source.name, ignore_errors=True)
    return shutil.copytree(source, cli.folder / source.name)


@pytest.mark.parametrize("command, status, text", COMMANDS, ids=[row[0] for row in COMMANDS])
def test_a_command(cli, written, monkeypatch, command, status, text):
    monkeypatch.chdir(written)
    expect(cli, status, text, *command.split())


@pytest.mark.parametrize(
    "name", ["trainer/checkpoint-4", "accelerate_1", "hf_sharded", "hf_bin", "sharded.ckpt"]
)
def test_cutting_any_file_is_found(cli, written, name):
    for file in (written / name).iterdir():
        folder = copy(cli, written / name)
        halve(folder / file.name)
        expect(cli, 1, file.name, "verify", folder)
        expect(cli, 1, file.name, "diff", written / name, folder)


@pytest.mark.parametrize(
    "name",
    [
        "trainer/checkpoint-4/model.safetensors",
        "trainer/checkpoint-4/optimizer.pt",
        "trainer/checkpoint-4/scheduler.pt",
        "trainer/checkpoint-4/rng_state.pth",
        "trainer/checkpoint-4/trainer_state.json",
        "peft/adapter_model.safetensors",
        "sharded.ckpt/meta.pt",
    ],
)
def test_a_lost_file_is_named(cli, written, name):
    file = copy(cli, (written / name).parent) / (written / name).name
    file.unlink()
    expect(cli, 1, f"{file}: the file is missing", "verify", file.parent)


def test_a_lost_rank_is_named(cli, written):
    folder = copy(cli, written / "trainer/checkpoint-4")
    (folder / "rng_state.pth").rename(folder / "rng_state_0.pth")
    expect(cli, 1, "rng_state_1.pth: the file is missing", "verify", folder)
    folder = copy(cli, written / "accelerate_1")
    shutil.copy(folder / "random_states_0.pkl", folder / "random_states_2.pkl")
    expect(cli, 1, "random_states_1.pkl: the file is missing", "verify", folder)


def test_one_lost_shard_hides_no_other_damage(cli, written):
    folder = copy(cli, written / "hf_sharded")
    first, *_, last = sorted(folder.glob("*.safetensors"))
    halve(last)
    first.unlink()
    expect(cli, 1, [first.name, last.name, "2 problems"], "verify", folder)


def test_the_shards_of_a_bin_are_one_checkpoint(cli, written):
    folder = copy(cli, written / "hf_sharded")
    for shard in folder.glob("*.safetensors"):
        torch.save(load_file(shard), folder / f"pytorch_{shard.stem}.bin")
        shard.unlink()
    old, index = folder / "model.safetensors.index.json", folder / "pytorch_model.bin.index.json"
    text = old.read_text().replace('"model-', '"pytorch_model-').replace(".safetensors", ".bin")
    old.rename(index).write_text(text)
    expect(cli, 0, "equal: ", "diff", folder, written / "hf_single")
    first, *_, last = sorted(folder.glob("*.bin"))
    shutil.copy(first, last)
    expect(cli, 1, f"{last} lacks ", "verify", folder)
    last.unlink()
    index.unlink()
    expect(cli, 1, f"{last} is missing", "verify", folder)


@pytest.mark.parametrize("name", ["hf_single", "hf_sharded", "hf_resaved", "configured"])
def test_the_weights_are_those_that_transformers_loads(cli, written, name):
    folder = copy(cli, written / name.replace("configured", "hf_single"))
    torch.save({"stale": torch.ones(1)}, folder / "pytorch_model.bin")
    if name == "configured":
        shutil.copy(written / "hf_single_newer/model.safetensors", folder / "other.safetensors")
        config = json.loads((folder / "config.json").read_text())
        config["transformers_weights"] = "other.safetensors"
        (folder / "config.json").write_text(json.dumps(config))
    GPT2LMHeadModel.from_pretrained(folder).save_pretrained(cli.folder / "loaded")
    loaded = cli.folder / "loaded/model.safetensors"
    expect(cli, 0, "NOT JUDGED  pytorch_model.bin", "diff", folder, loaded)


def test_a_cache_of_links_is_read(cli, written):
    blobs = copy(cli, written / "hf_sharded").rename(cli.folder / "blobs")
    snapshot = cli.folder / "snapshots/abc"
    snapshot.mkdir(parents=True)
    for number, file in enumerate(sorted(blobs.iterdir())):
        (snapshot / file.name).symlink_to(f"../../blobs/{number}")
        file.rename(blobs / str(number))
    expect(cli, 0, "equal: ", "diff", snapshot, written / "hf_single")
    expect(cli, 0, "NOT JUDGED  blobs/", "verify", cli.folder)
    (blobs / "2").unlink()
    expect(cli, 1, "it is a broken link to ../../blobs/2", "verify", snapshot)


def test_the_weights_stay_at_the_top_of_a_listing(cli, written):
    found = listing(cli, written / "trainer/checkpoint-4")
    assert (found["format"], found["layout"]) == (1, "safetensors")
    assert set(found["items"]) == set(listing(cli, written / "hf_single")["items"])
    assert found["others"]["scheduler.pt"]["items"]["last_epoch"]["json"] == 4


def test_the_order_of_an_adapters_modules_does_not_count(cli, written):
    file = copy(cli, written / "peft") / "adapter_config.json"
    config = json.loads(file.read_text())
    config["target_modules"].reverse()
    file.write_text(json.dumps(config))
    expect(cli, 0, "equal", "diff", written / "peft", file.parent)
