#include "fuzz/targets.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "base/crc32.h"
#include "base/little_endian.h"
#include "checkpoint/copy_reader.h"
#include "checkpoint/raw_index.h"
#include "checkpoint/torch_file.h"
#include "formats/dcp/chunk_table.h"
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

// Throws the first error that a load of all the state's tensors would find without reading them.
void check_saved(const SavedState& saved) {
  if (!saved.unreadable.empty()) throw Error(saved.unreadable[0]);
  std::vector<Pairing> all;
  for_each_tensor(saved.manifest.tree,
                  [&](const TensorRef& ref) { all.push_back({&ref, ref.id}); });
  ErrorCollector errors;
  refuse_damaged(saved, all, errors);
  errors.throw_if_any();
}

SavedState without_objects(Catalog catalog) {
  return saved_state(std::move(catalog), [](const Item&) { return std::nullopt; });
}

// The fuzzer cannot guess a CRC32, and without the right one it would get no further.
std::string with_trailer(std::string_view input) {
  std::string trailed = std::string(input) + std::string(kTrailerMagic);
  put_number(trailed, crc32(input), 4);
  return trailed;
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
  RecordReader reader(folder, index.files);
  const SavedState saved =
      saved_state(catalog_of(index), [&](const Item& item) { return reader.read_object(item); });
  check_saved(saved);
  std::string memory(kCornerElements * 16, '\0');
  for (int id = 0; id < std::ssize(saved.manifest.tensors); ++id) {
    const TensorSpec& spec = saved.manifest.tensors[id];
    for (int shard = 0; shard < std::ssize(spec.shards); ++shard) {
      if (volume(spec.shards[shard].size) == 0) continue;
      const auto [first, last] = corners_of(spec.shards[shard].size);
      Views target;
      target.add_tensor();
      target.shards.push_back(row_major_view(memory.data(), first.size, spec.dtype));
      Copies copies;
      for (const Box& corner : {first, last})
        copies.push_back({{id, shard, corner}, {0, 0, first}});
      read_copies(reader, saved, copies, target);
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
  const bool is_non_tensor_leaf = succeeds([&] { round_trip(input); });
  const bool is_index = succeeds(
      [&] { check_saved(without_objects(catalog_of(decode_index(with_trailer(input))))); });
  return is_non_tensor_leaf || is_index;
}

bool table(std::string_view input) {
  // The input's first byte says how many of the others come before the directory.
  if (input.empty()) return false;
  const size_t offset = std::min<size_t>(static_cast<uint8_t>(input[0]), input.size() - 1);
  std::string bytes(input.substr(1));
  const uint32_t crc_before = crc32(input.substr(1, offset));
  put_number(bytes, offset, 8);
  put_number(bytes, crc_before, 4);
  bytes = with_trailer(bytes += detail::table::kMagic);
  return succeeds([&] {
    const ByteRange file{std::string_view(bytes)};
    Catalog catalog;
    const ChunkTable table(read_table_directory(file).value(), catalog);
    for (int block = 0; block < table.blocks(); ++block) table.check_block(file, block);
    SavedState saved = without_objects(std::move(catalog));
    for (int item = 0; table.has_lists() && item < saved.items.size(); ++item) {
      if (!saved.items.is_tensor(item)) continue;
      saved.set_chunks(item, table.read_chunks(file, item, saved.manifest.tensors[item].shape));
    }
    check_saved(saved);
  });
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
