// Checkpoints that PyTorch wrote, and PyTorch reading ours.
#include <openssl/sha.h>

#include <nlohmann/json.hpp>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <set>

#include "formats/pickle/torch_pickle.h"
#include "formats/zip/zip_writer.h"
#include "ops/checkpoint.h"
#include "tensor/aten_conversions.h"
#include "tests/ranks.h"
#include "tests/simulated_disk.h"

namespace shardproof {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

const fs::path kTests = SHARDPROOF_TESTS_DIR;

// Returns what the command printed, and expects it to succeed.
std::string run(const std::vector<std::string>& command) {
  std::string words;
  for (const std::string& word : command) {
    words += '\'';
    for (char c : word) words += c == '\'' ? std::string("'\\''") : std::string(1, c);
    words += "' ";
  }
  FILE* pipe = popen((words + "2>&1").c_str(), "r");  // NOLINT(bugprone-command-processor)
  if (!pipe) throw std::runtime_error("cannot run " + words);
  std::string output;
  for (int c = std::fgetc(pipe); c != EOF; c = std::fgetc(pipe)) output += static_cast<char>(c);
  EXPECT_EQ(pclose(pipe), 0) << words << "\n" << output;
  return output;
}

std::string sha256(const at::Tensor& tensor) {
  unsigned char digest[SHA256_DIGEST_LENGTH];
  SHA256(static_cast<const unsigned char*>(tensor.data_ptr()), tensor.nbytes(), digest);
  std::string hex;
  for (const unsigned char byte : digest) {
    hex += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
  }
  return hex;
}

json to_json(const State& node) {
  if (const auto* flag = node.get_if<bool>()) return *flag;
  if (const auto* integer = node.get_if<int64_t>()) return *integer;
  if (const auto* real = node.get_if<double>()) return *real;
  if (const auto* text = node.get_if<std::string>()) return *text;
  if (node.get_if<None>()) return nullptr;
  if (const auto* opaque = node.get_if<Opaque>()) return opaque->type;
  json result = node.get_if<Dict>() ? json::object() : json::array();
  detail::for_each_child(node, [&](const Key& key, const State& child) {
    (result.is_object() ? result[detail::to_text(key)] : result.emplace_back()) = to_json(child);
  });
  return result;
}

void expect_items(const State& state, const json& items) {
  EXPECT_EQ(state.as<Dict>().empty(), items.empty());
  for (const auto& [key, item] : items.items()) {
    SCOPED_TRACE(key);
    const State* node = &state;
    for (const json& part : item["path"]) {
      node = &node->at(part.is_string() ? Key(part.get<std::string>()) : Key(part.get<int64_t>()));
    }
    if (item["kind"] == "tensor") {
      const at::Tensor tensor = data_of(*node);
      EXPECT_EQ(detail::to_dtype(tensor.scalar_type())->name, item["dtype"].get<std::string>());
      EXPECT_EQ(tensor.sizes().vec(), item["shape"].get<std::vector<int64_t>>());
      EXPECT_EQ(sha256(tensor), item["sha256"].get<std::string>());
    } else if (const auto* opaque = node->get_if<Opaque>()) {
      EXPECT_EQ(opaque->type, item["type"].get<std::string>());
    } else if (item.contains("json")) {
      json expected = item["json"];
      if (key == "ints") expected.back() = "builtins.int";  // Beyond 64 bits, so opaque.
      EXPECT_EQ(to_json(*node).dump(), expected.dump());
    }
  }
}

// Gives the state other values under the same keys, and shards every tensor along its last
// dimension.
void turn_into_template(State& node, const Group& group) {
  if (const auto* tensor = node.get_if<Tensor>()) {
    const Shape shape = tensor->data.sizes().vec();
    const std::vector<Placement> cuts = {placement::Shard{-1}};
    const at::Tensor other =
        at::empty(shape.empty() ? shape : mesh_layout(shape, cuts, line(group)).local_shape,
                  tensor->data.options());
    if (other.numel() > 0) std::memset(other.data_ptr(), 1, other.nbytes());
    node = shape.empty() ? State(other) : ShardedTensor::on_mesh(other, shape, cuts, line(group));
  } else if (detail::is_non_tensor_leaf(detail::map_tensors<detail::TreeSpec>(
                 node, [](const auto&) { return detail::TensorRef{}; }))) {
    node = "stale";
  } else {
    detail::for_each_child(node,
                           [&](const Key&, State& child) { turn_into_template(child, group); });
  }
}

// An older LibTorch lacks some of the samples' dtypes.
bool has_all_dtypes(const json& items) {
  return std::ranges::all_of(items, [](const json& item) {
    const std::string dtype = item.value("dtype", "uint8");
    return outcome_of([&] { detail::to_scalar_type(detail::dtype_named(dtype)); }) == "no error";
  });
}

TEST(WrittenByPyTorch, EverySampleLoadsWholeAndReshardedAndCanBeSavedAgain) {
  std::vector<std::pair<fs::path, json>> samples;
  for (const fs::path& file : fs::recursive_directory_iterator(kTests / "data")) {
    if (file.filename() != "expected.json") continue;
    samples.emplace_back(file.parent_path() / "checkpoint", json::parse(read_file(file))["items"]);
  }
  ASSERT_GE(samples.size(), 78U);
  SimulatedDisk disk;
  on_ranks({0, 1, 2}, [&](Group& group) {
    for (const auto& [folder, items] : samples) {
      if (!has_all_dtypes(items)) continue;
      SCOPED_TRACE(folder);
      State state = load(folder, group);
      expect_items(state, items);
      turn_into_template(state, group);
      load_into(state, folder, group);
      expect_items(gather(state, group), items);
      detail::save_to(state, {disk, "/again"}, group, {});
      expect_items(detail::load_from(nullptr, {disk, "/again"}, group, {}), items);
    }
  });
}

TEST(WrittenByPyTorch, OpaqueValuesSurviveABroadcast) {
  on_ranks({0, 1}, [](Group& group) {
    const State loaded = load(kTests / "data/torch-2.14.1/objects_python/checkpoint", group);
    const State received = broadcast(group.rank() == 0 ? loaded : State(), 0, group);
    EXPECT_EQ(received.at("ndarray").as<Opaque>(), loaded.at("ndarray").as<Opaque>());
  });
}

TEST(ForeignKeys, MatchByTheirFlatForm) {
  on_ranks({0}, [](Group& group) {
    for (const char* fixture : {"torch-2.14.1/train_fsdp2", "torch-2.3.1/train_ddp"}) {
      State target = Dict{{"sched", Dict{{"milestones", Dict{{5, 0}}}}},
                          {"optim.param_groups.0", Dict{{"lr", 0}}}};
      load_into(target, kTests / "data" / fixture / "checkpoint", group, {.strict = false});
      EXPECT_EQ(target.at("sched").at("milestones").at(5).as<int64_t>(), 1);
      EXPECT_EQ(target.at("optim.param_groups.0").at("lr").as<double>(), 0.005);
    }
  });
}

TEST(ForeignKeys, EqualCopiesMayFillATiedTemplate) {
  const fs::path fixture = kTests / "data/torch-2.14.1/tied";
  const json items = json::parse(read_file(fixture / "expected.json"))["items"];
  on_ranks({0, 1}, [&](Group& group) {
    const State one = cut(blank(items.front()["shape"].get<std::vector<int64_t>>()), 0, group);
    Dict keys;
    for (const auto& [key, item] : items.items()) keys.emplace_back(key, one);
    ASSERT_EQ(keys.size(), 2U);
    State target = keys;
    load_into(target, fixture / "checkpoint", group);
    EXPECT_EQ(sha256(data_of(gather(one, group))), items.back()["sha256"].get<std::string>());
  });
}

struct Release {
  const char* variable;  // The environment variable that names its interpreter.
  const char* samples;
  KeyRule key_rule;
};

void PrintTo(const Release& release, std::ostream* out) {  // NOLINT(readability-identifier-naming)
  *out << release.samples;
}

class ReadByPyTorch : public testing::TestWithParam<Release> {
 protected:
  void SetUp() override {
    if (!python_) GTEST_SKIP() << GetParam().variable << " does not name a Python with PyTorch";
  }

  void check(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), {python_, kTests / "read_with_pytorch.py"});
    EXPECT_TRUE(run(arguments).find("as expected") != std::string::npos);
  }

  ScratchFolder scratch;

 private:
  const char* python_ = std::getenv(GetParam().variable);
};
INSTANTIATE_TEST_SUITE_P(
    Releases, ReadByPyTorch,
    testing::Values(Release{"SHARDPROOF_TEST_PYTHON", "torch-2.14.1", KeyRule::current},
                    Release{"SHARDPROOF_TEST_OLD_PYTHON", "torch-2.3.1", KeyRule::torch_2_3}));

// read_with_pytorch.py builds the same state.
State interchange_state(const Group& group) {
  Dict dtypes;
  for (int i = 0; i < static_cast<int>(at::ScalarType::Undefined); ++i) {
    const auto type = static_cast<at::ScalarType>(i);
    const detail::Dtype dtype = detail::to_dtype(type);
    if (!dtype) continue;
    at::Tensor bytes = counting({3, 2 * dtype->size}, 1, at::kByte);
    if (type == at::kBool) bytes = bytes.remainder(2);
    const at::Tensor local = data_of(cut(bytes, 0, group)).view(type);
    dtypes.emplace_back(std::string(dtype->name),
                        ShardedTensor::on_mesh(local, {3, 2}, {placement::Shard{0}}, line(group)));
  }
  const ShardedTensor w = cut(counting({4, 5}), 1, group);
  return Dict{{"dtypes", dtypes},
              {"w", w},
              {"tied", w},
              {"scalar", counting({}, 3)},
              {"empty", blank({0, 2})},
              {"pair", Tuple{counting({2}), blank({0}), "x"}},
              {"groups", List{Dict{{"lr", 0.003}, {"betas", Tuple{0.9, 0.999}}}, Dict{{"lr", 1}}}},
              {"values", List{None{}, true, int64_t{1} << 40, -300, "héllo", Bytes{"\x01\xff"}}}};
}

// The second save has the index of a large checkpoint, with a chunk table.
TEST_P(ReadByPyTorch, LoadsWhatTwoRanksSave) {
  for (const auto& variant : {std::pair(KeyRule::torch_2_3, detail::kWindowChunks),
                              std::pair(GetParam().key_rule, int64_t{4})}) {
    const KeyRule rule = variant.first;
    on_ranks({0, 1}, [&](Group& group) {
      State state = interchange_state(group);
      if (GetParam().key_rule == KeyRule::torch_2_3) {
        // An old release cannot read an index that names a dtype it lacks, so only the dtypes of
        // its own sample are saved.
        const fs::path sample = kTests / "data" / GetParam().samples / "dtypes/expected.json";
        const std::string known = read_file(sample);
        std::erase_if(state.at("dtypes").as<Dict>(), [&](const auto& entry) {
          return known.find('"' + detail::to_text(entry.first) + '"') == std::string::npos;
        });
      }
      detail::save_to(state, {detail::native_file_system(), scratch / "saved"}, group,
                      {.key_rule = rule}, variant.second);
    });
    check({"checkpoint", scratch / "saved", rule == KeyRule::current ? "groups.0.lr" : "groups"});
  }
}

TEST_P(ReadByPyTorch, GetsItsOwnObjectsBack) {
  std::vector<std::string> arguments = {"copies"};
  for (const char* name : {"objects", "objects_python", "train_single"}) {
    const fs::path original = kTests / "data" / GetParam().samples / name / "checkpoint";
    on_ranks({0}, [&](Group& group) {
      save(load(original, group), scratch / name, group, {.key_rule = GetParam().key_rule});
    });
    arguments.insert(arguments.end(), {original.parent_path() / "expected.json", scratch / name});
  }
  check(arguments);
}

TEST_P(ReadByPyTorch, LoadsZip64Records) {
  detail::PickleWriter pickle;
  write_value(pickle, detail::TensorRef{0}, {{detail::byte_dtype(), "0", {3}, {1}}});
  const auto file = detail::native_file_system().create(scratch / "record");
  detail::ZipWriter zip(*file, 1);
  zip.add_entry("data.pkl", pickle.finish());
  zip.add_entry("data/0", "\1\2\3");
  zip.add_entry("version", "3\n");
  zip.end_archive();
  zip.flush();
  check({"record", scratch / "record"});
}

}  // namespace
}  // namespace shardproof
