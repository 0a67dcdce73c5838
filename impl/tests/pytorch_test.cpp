// Checkpoints that PyTorch wrote, and PyTorch reading ours.
#include <nlohmann/json.hpp>

#include <cstdio>
#include <cstdlib>

#include "format/torch_pickle.h"
#include "format/zip_writer.h"
#include "state/aten_bridge.h"
#include "tests/ranks.h"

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
  const ScratchFolder scratch;
  write_file(scratch / "bytes", {static_cast<const char*>(tensor.data_ptr()), tensor.nbytes()});
  return run({SHARDPROOF_CMAKE, "-E", "sha256sum", scratch / "bytes"}).substr(0, 64);
}

json to_json(const State& node) {
  if (const auto* flag = node.get_if<bool>()) return *flag;
  if (const auto* integer = node.get_if<int64_t>()) return *integer;
  if (const auto* real = node.get_if<double>()) return *real;
  if (const auto* text = node.get_if<std::string>()) return *text;
  if (node.get_if<None>()) return nullptr;
  json result = node.get_if<Dict>() ? json::object() : json::array();
  detail::for_each_child(node, [&](const Key& key, const State& child) {
    (result.is_object() ? result[detail::to_text(key)] : result.emplace_back()) = to_json(child);
  });
  return result;
}

void expect_items(const State& state, const json& items) {
  ASSERT_FALSE(items.empty());
  for (const auto& [key, item] : items.items()) {
    SCOPED_TRACE(key);
    const State* node = &state;
    for (const json& part : item["path"]) {
      node = &node->at(part.is_string() ? Key(part.get<std::string>()) : Key(part.get<int64_t>()));
    }
    if (item["kind"] == "tensor") {
      const at::Tensor tensor = data_of(*node);
      EXPECT_EQ(detail::to_dtype(tensor.scalar_type())->name, item["dtype"].get<std::string>());
      EXPECT_EQ(tensor.sizes().vec(), item["shape"].get<Shape>());
      EXPECT_EQ(sha256(tensor), item["sha256"].get<std::string>());
    } else if (item.contains("json")) {
      EXPECT_EQ(to_json(*node).dump(), item["json"].dump());
    }
  }
}

// The same keys with other values, and every tensor cut along its last dimension.
void turn_into_template(State& node, const Group& group) {
  if (const auto* tensor = node.get_if<Tensor>()) {
    const at::Tensor other = blank(tensor->data.sizes().vec()).to(tensor->data.scalar_type());
    node = other.dim() > 0 ? State(cut(other, -1, group)) : State(other);
  } else if (detail::is_value(detail::convert<detail::Outline>(
                 node, [](const auto&) { return detail::TensorRef{}; }))) {
    node = "stale";
  } else {
    detail::for_each_child(node,
                           [&](const Key&, State& child) { turn_into_template(child, group); });
  }
}

class WrittenByPyTorch : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Fixtures, WrittenByPyTorch,
                         testing::Values("torch-2.14.1/train_fsdp2", "torch-2.14.1/views",
                                         "torch-2.3.1/train_ddp"));

TEST_P(WrittenByPyTorch, LoadsOnTwoRanksWithAndWithoutATemplate) {
  const fs::path fixture = kTests / "data" / GetParam();
  const json items = json::parse(read_file(fixture / "expected.json"))["items"];
  on_ranks({0, 1}, [&](Group& group) {
    State state = load(fixture / "checkpoint", group);
    expect_items(state, items);
    turn_into_template(state, group);
    load_into(state, fixture / "checkpoint", group);
    expect_items(gather(state, group), items);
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
    const State one = cut(blank(items.front()["shape"].get<Shape>()), 0, group);
    Dict keys;
    for (const auto& [key, item] : items.items()) keys.emplace_back(key, one);
    ASSERT_EQ(keys.size(), 2U);
    State target = keys;
    load_into(target, fixture / "checkpoint", group);
    EXPECT_EQ(sha256(data_of(gather(one, group))), items.back()["sha256"].get<std::string>());
  });
}

class ReadByPyTorch : public testing::Test {
 protected:
  void SetUp() override {
    if (!python_) GTEST_SKIP() << "SHARDPROOF_TEST_PYTHON does not name a Python with PyTorch";
  }

  void check(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), {python_, kTests / "read_with_pytorch.py"});
    EXPECT_TRUE(run(arguments).find("as expected") != std::string::npos);
  }

  ScratchFolder scratch;

 private:
  const char* python_ = std::getenv("SHARDPROOF_TEST_PYTHON");
};

// read_with_pytorch.py builds the same.
State interchange_state(const Group& group, std::vector<std::string>& dtype_names) {
  Dict dtypes;
  for (int i = 0; i < static_cast<int>(at::ScalarType::Undefined); ++i) {
    const auto type = static_cast<at::ScalarType>(i);
    const detail::Dtype dtype = detail::to_dtype(type);
    if (!dtype) continue;
    at::Tensor bytes = counting({3, 2 * dtype->size}, 1, at::kByte);
    if (type == at::kBool) bytes = bytes.remainder(2);
    const at::Tensor local = data_of(cut(bytes, 0, group)).view(type);
    dtypes.emplace_back(dtype_names.emplace_back(dtype->name),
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

TEST_F(ReadByPyTorch, LoadsWhatTwoRanksSave) {
  std::vector<std::string> arguments = {"checkpoints", scratch / "current", scratch / "old"};
  on_ranks({0, 1}, [&](Group& group) {
    std::vector<std::string> unused;
    const State state = interchange_state(group, group.rank() == 0 ? arguments : unused);
    save(state, scratch / "current", group);
    save(state, scratch / "old", group, {.key_rule = KeyRule::torch_2_3});
  });
  check(arguments);
}

TEST_F(ReadByPyTorch, LoadsZip64Records) {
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
