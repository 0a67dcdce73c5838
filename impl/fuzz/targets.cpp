#include "fuzz/targets.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "base/crc32.h"
#include "base/little_endian.h"
#include "checkpoint/raw_index.h"
#include "checkpoint/record_reader.h"
#include "checkpoint/torch_file.h"
#include "formats/json/flatten_json.h"
#include "formats/pickle/python_text.h"
#include "tests/simulated_disk.h"

namespace shardproof::fuzz {
namespace {

using namespace detail;

bool succeeds(const std::function<void()>& action) {
  try {
    action();
    return true;
  } catch (const Error&) {
    return false;
  }
}

StoredValue unpickled(std::string_view bytes) {
  Pickle pickle(bytes);
  return read_value(pickle, pickle.root(), [](std::string_view) { return "storage"; });
}

TreeSpec rewritten(const TreeSpec& tree) {
  PickleWriter out;
  write_value(out, tree, {});
  return unpickled(out.finish()).tree;
}

void round_trip(std::string_view input) {
  StoredValue value = unpickled(input);
  // Writing a tensor drops its conj and neg flags, so two distinct tensors could come back as one.
  if (!value.tensors.empty()) return;
  // Protocol 2 spells a set as a call, whose parts are then values of their own.
  const char sets[] = {static_cast<char>(Opcode::empty_set), static_cast<char>(Opcode::frozenset)};
  if (input.find_first_of(sets, 0, 2) != std::string_view::npos) value.tree = rewritten(value.tree);
  if (encode(Manifest{rewritten(value.tree)}) != encode(Manifest{value.tree})) {
    throw std::logic_error("a value changed when it was written and read again");
  }
}

void read_as_index(const std::string& input) {
  const Index index = decode_index(input);
  const SavedState saved = saved_state(index, [](const Item&) { return std::nullopt; });
  if (!saved.unreadable.empty()) throw Error(saved.unreadable[0]);
  for (const Item* item : saved.items) check_chunks(*item);
}

constexpr int64_t kCornerElements = 4096;

// The first and the last corner of a tensor that is not empty. They have the same size.
std::pair<Box, Box> corners_of(const Shape& size) {
  Box first = whole(size);
  while (volume(first.size) > kCornerElements) *std::ranges::max_element(first.size) /= 2;
  Box last = first;
  for (size_t d = 0; d < size.size(); ++d) last.offset[d] = size[d] - last.size[d];
  return {first, last};
}

void read_torch_file(std::string_view input) {
  TorchFile file("input", ByteRange(input));
  std::string memory(kCornerElements * 16, '\0');
  for (const FlatLeaf& leaf : file.leaves()) {
    if (leaf.value) python_type(*leaf.value);
    if (leaf.value) python_text(file.pickle()->pickle, *leaf.value);
    if (!leaf.tensor || volume(leaf.tensor->size) == 0) continue;
    const auto [first, last] = corners_of(leaf.tensor->size);
    const View to = row_major_view(memory.data(), first.size, leaf.tensor->dtype);
    const TensorReader::Part parts[] = {{first, to}, {last, to}};
    TensorReader reader = file.open(leaf);
    reader.read(parts);
    reader.finish();
  }
  for (const std::string& entry : file.entries()) file.verify(entry, [](int64_t) {});
}

// Reads the corners of every shard, and verifies every record.
void read_everything(const Folder& folder, const Index& index) {
  RecordReader reader(folder, index);
  const SavedState saved =
      saved_state(index, [&](const Item& item) { return reader.read_object(item); });
  if (!saved.unreadable.empty()) throw Error(saved.unreadable[0]);
  std::string memory(kCornerElements * 16, '\0');
  for (int id = 0; id < std::ssize(saved.items); ++id) {
    if (saved.items[id]->dtype) check_chunks(*saved.items[id]);
    const TensorSpec& spec = saved.manifest.tensors[id];
    for (int shard = 0; shard < std::ssize(spec.shards); ++shard) {
      if (volume(spec.shards[shard].size) == 0) continue;
      const auto [first, last] = corners_of(spec.shards[shard].size);
      const View to = row_major_view(memory.data(), first.size, spec.dtype);
      reader.read(saved, {{{id, shard, first}, to}, {{id, shard, last}, to}});
    }
  }
  for (const Item& item : index.items) {
    for_each_record(item, [&](const Box& box, const Location& location) {
      reader.verify(item, box, location, [](int64_t) {});
    });
  }
}

}  // namespace

bool pickle(std::string_view input) {
  // The fuzzer cannot guess a CRC32, and without the right one it would never reach the exact tree.
  std::string trailed = std::string(input) + std::string(kTrailerMagic);
  put_number(trailed, crc32(input), 4);
  const bool is_non_tensor_leaf = succeeds([&] { round_trip(input); });
  const bool is_index = succeeds([&] { read_as_index(trailed); });
  return is_non_tensor_leaf || is_index;
}

bool zip(std::string_view input) {
  SimulatedDisk disk({{"/in/record", std::string(input)}});
  const Encoding encoding = input.starts_with("\x28\xb5\x2f\xfd") ? Encoding::zstd : Encoding::zip;
  const Index index{{"record"},
                    {{.key = "value", .location = {0, 0, std::ssize(input), encoding}}}};
  return succeeds([&] { read_everything({disk, "/in"}, index); });
}

bool safetensors(std::string_view input) {
  constexpr std::string_view kSeparator = "\n----\n";
  SimulatedDisk::Image image;
  for (const char* name : {"a.safetensors", "b.safetensors", "model.safetensors.index.json"}) {
    const size_t end = input.find(kSeparator);
    image[std::string("/in/") + name] = input.substr(0, end);
    if (end == std::string_view::npos) break;
    input.remove_prefix(end + kSeparator.size());
  }
  SimulatedDisk disk(image);
  const Folder folder(disk, "/in");
  return succeeds([&] { read_everything(folder, decode_index(read_raw_index(folder), folder)); });
}

bool torch(std::string_view input) {
  return succeeds([&] { read_torch_file(input); });
}

bool json(std::string_view input) {
  return succeeds([&] { flatten_json(input, [](std::string_view, std::string_view) {}); });
}

}  // namespace shardproof::fuzz
