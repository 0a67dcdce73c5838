#include "checker/byte_check.h"

#include <fmt/format.h>
#include <libdeflate.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "model/buffers.h"
#include "model/number.h"
#include "protocol/constants.h"

namespace harness {
namespace {

// The most consecutive wrong elements that are used to work out where they came from.
constexpr int64_t kMostElementsTraced = 8;

bool block_matches(const Blob& blob, int64_t block, std::string_view expected) {
  if (blob.bytes <= kBlockBytes) return blob.data == expected;
  uint32_t reported = 0;
  std::memcpy(&reported, &blob.data[block * sizeof reported], sizeof reported);
  return reported == libdeflate_crc32(0, expected.data(), expected.size());
}

std::string block_of(const Blob& blob, int64_t block, const Report& report) {
  return blob.bytes <= kBlockBytes ? std::string(blob.data) : report.fetch(blob, block);
}

// Describes the first difference between `expected` and `found`, which both hold the local elements
// from position `first` on. The two are equal if the block changed after its CRC32 was reported.
std::string describe_elements(const ValueLocation& location, const std::string& path,
                              const Tensor& tensor, const Region& region, int64_t first,
                              const std::string& expected, const std::string& found) {
  if (found == expected) {
    return "the data was wrong when the operation returned, and became right only afterwards";
  }
  const int64_t size = tensor.dtype->size;
  const int64_t count = std::ssize(expected) / size;
  const auto differs = [&](int64_t i) {
    return expected.compare(i * size, size, found, i * size, size) != 0;
  };
  int64_t wrong = 0;
  while (!differs(wrong)) ++wrong;
  int64_t length = 1;
  while (length < kMostElementsTraced && wrong + length < count && differs(wrong + length))
    ++length;

  std::optional<Run> stretch;
  region.for_each_stretch(tensor.shape, first + wrong, length, [&](int64_t at, int64_t elements) {
    if (!stretch) stretch = {at, elements};
  });
  return fmt::format(
      "{}expected {}, found {}{}",
      tensor.shape.empty() ? "" : "at " + show(unravel(stretch->start, tensor.shape)) + " ",
      show_element(*tensor.dtype, &expected[wrong * size]),
      show_element(*tensor.dtype, &found[wrong * size]),
      explain_elements(location, path, tensor, stretch->start,
                       std::string_view(found).substr(wrong * size, stretch->length * size)));
}

std::string path_of_tensor(const State& state, size_t position) {
  std::optional<std::string> first;
  for_each_leaf(state.tree, [&](const std::string& path, const Node& leaf) {
    if (!first && leaf.is_tensor() && static_cast<size_t>(leaf.integer) == position) first = path;
  });
  return first.value_or("");
}

// Returns the tensor that starts nearest below that byte of the buffer, or else the first tensor.
size_t tensor_near(const State& state, const Buffer& buffer, int64_t byte) {
  size_t nearest = buffer.users[0].first;
  for (const auto& [t, r] : buffer.users) {
    if (state.tensors[t].views[r].offset * state.tensors[t].dtype->size <= byte) nearest = t;
  }
  return nearest;
}

std::optional<int64_t> first_changed_byte(const State& state, const Buffer& buffer,
                                          const Blob& blob, const Report& report) {
  std::string image;
  std::string margins;
  buffer_image(state, buffer, image);
  for (int64_t start = 0; start < buffer.bytes; start += kBlockBytes) {
    const std::string_view expected = std::string_view(image).substr(start, kBlockBytes);
    if (block_matches(blob, start / kBlockBytes, expected)) continue;
    if (margins.empty()) margins = buffer_margins(state, buffer);
    const std::string found = block_of(blob, start / kBlockBytes, report);
    // The block was wrong when the operation returned, and has been restored since.
    if (found == expected) return start;
    for (int64_t i = 0; i < std::ssize(expected); ++i) {
      if (found[i] != expected[i] && margins[start + i] != 0) return start + i;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> check_bytes(const ValueLocation& location, const std::string& path,
                                       const Tensor& tensor, const LocalPair& local,
                                       const Report& report, bool explain) {
  const int64_t size = tensor.dtype->size;
  const int64_t volume = local.region->volume();
  const std::optional<Blob>& blob = local.reported->blob;
  if (!blob || blob->bytes != volume * size) {
    throw std::runtime_error("the rank reported the wrong number of bytes for " + path);
  }
  const int64_t per_block = kBlockBytes / size;
  std::string expected;
  for (int64_t first = 0; first < volume; first += per_block) {
    const int64_t count = std::min(per_block, volume - first);
    expected.resize(count * size);
    tensor.content->read_local(*local.region, first, count, expected.data());
    if (block_matches(*blob, first / per_block, expected)) continue;
    if (!explain) return "has wrong values";
    return describe_elements(location, path, tensor, *local.region, first, expected,
                             block_of(*blob, first / per_block, report));
  }
  return std::nullopt;
}

std::vector<std::pair<std::string, std::string>> check_margins(const State& state,
                                                               const ReportedState& seen,
                                                               const Report& report) {
  std::vector<std::pair<std::string, std::string>> changes;
  size_t next = 0;
  for (const Buffer& buffer : state.buffers) {
    if (!buffer.watched) continue;
    if (next == seen.watched.size() || seen.watched[next].bytes != buffer.bytes) {
      throw std::runtime_error("the rank did not report a watched buffer");
    }
    const auto byte = first_changed_byte(state, buffer, seen.watched[next++], report);
    if (!byte) continue;
    changes.emplace_back(
        path_of_tensor(state, tensor_near(state, buffer, *byte)),
        fmt::format("byte {} of the buffer around it is wrong (padding and the bytes beside a view "
                    "must stay untouched)",
                    *byte));
  }
  return changes;
}

}  // namespace harness
