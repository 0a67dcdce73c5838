#include "formats/safetensors/safetensors.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/errors.h"
#include "base/little_endian.h"
#include "formats/safetensors/json_walk.h"

namespace shardproof::detail {
namespace {

using JsonType = JsonValue::Type;

constexpr int64_t kLengthBytes = 8;
// This dtype's shapes count 4-bit values, where PyTorch's count pairs of them.
constexpr std::string_view kPackedPairs = "F4";

constexpr std::pair<std::string_view, std::string_view> kDtypes[] = {
    {"BOOL", "bool"},
    {"U8", "uint8"},
    {"I8", "int8"},
    {"U16", "uint16"},
    {"I16", "int16"},
    {"U32", "uint32"},
    {"I32", "int32"},
    {"U64", "uint64"},
    {"I64", "int64"},
    {"F16", "float16"},
    {"BF16", "bfloat16"},
    {"F32", "float32"},
    {"F64", "float64"},
    {"C64", "complex64"},
    {"F8_E4M3", "float8_e4m3fn"},
    {"F8_E4M3FNUZ", "float8_e4m3fnuz"},
    {"F8_E5M2", "float8_e5m2"},
    {"F8_E5M2FNUZ", "float8_e5m2fnuz"},
    {"F8_E8M0", "float8_e8m0fnu"},
    {kPackedPairs, "float4_e2m1fn_x2"}};

Dtype dtype_from_name(std::string_view spelling) {
  for (const auto& [theirs, ours] : kDtypes) {
    if (theirs == spelling) return dtype_named(ours);
  }
  return nullptr;
}

// Collects an array of counts, whose path has `depth` parts. Call it with the array itself, and
// then with each value inside.
void read_counts(const JsonValue& value, size_t depth, std::optional<Shape>& counts) {
  if (value.path.size() == depth) {
    value.expect(JsonType::array);
    counts.emplace();
    return;
  }
  if (counts->size() == kMaxDimensions) {
    throw_corrupt("'" + value.path[0] + "' has more than 64 dimensions");
  }
  counts->push_back(value.expect(JsonType::count).count);
}

class HeaderParser {
 public:
  HeaderParser(std::string_view header, int64_t file_size)
      : header_(header), file_size_(file_size) {}

  std::vector<Safetensor> run() {
    walk_json(header_, [&](const JsonValue& value) { visit(value); });
    complete_tensor();
    if (sharding_) walk_json(*sharding_, [&](const JsonValue& value) { visit_sharding(value); });
    std::ranges::stable_sort(tensors_, {}, [](const Safetensor& tensor) {
      return std::pair(tensor.start, tensor.length);
    });
    check_layout();
    return std::move(tensors_);
  }

 private:
  int64_t data_start() const { return kLengthBytes + std::ssize(header_); }

  void visit(const JsonValue& value) {
    const auto& path = value.path;
    if (path.empty()) {
      value.expect(JsonType::object);
    } else if (path[0] == "__metadata__") {
      if (path.size() == 2 && path[1] == "DCP_SHARDING_INFO") {
        sharding_ = value.expect(JsonType::text).text;
      }
    } else if (path.size() == 1) {
      value.expect(JsonType::object);
      complete_tensor();
      if (!positions_.emplace(path[0], tensors_.size()).second) {
        throw_corrupt("its header lists '" + path[0] + "' twice");
      }
      tensors_.push_back({path[0]});
    } else if (path[1] == "dtype") {
      tensors_.back().dtype_name = value.expect(JsonType::text).text;
    } else if (path[1] == "shape") {
      read_counts(value, 2, shape_);
    } else if (path[1] == "data_offsets") {
      read_counts(value, 2, range_);
    }
  }

  void visit_sharding(const JsonValue& value) {
    if (value.path.size() < 2 || value.path[1] != "saved_offsets") return;
    const auto found = positions_.find(value.path[0]);
    if (found != positions_.end()) read_counts(value, 2, tensors_[found->second].offsets);
  }

  void complete_tensor() {
    if (tensors_.empty()) return;
    Safetensor& tensor = tensors_.back();
    const std::optional<Shape> range = std::exchange(range_, {});
    if (tensor.dtype_name.empty() || !shape_ || !range || range->size() != 2) {
      throw_corrupt("its header lacks the dtype, shape or data_offsets of '" + tensor.key + "'");
    }
    const int64_t begin = range->front();
    const int64_t end = range->back();
    if (begin > end || end > file_size_ - data_start()) {
      throw_corrupt("it has " + std::to_string(file_size_ - data_start()) +
                    " bytes of data, but its header puts '" + tensor.key + "' at " +
                    std::to_string(begin) + " to " + std::to_string(end));
    }
    tensor.start = data_start() + begin;
    tensor.length = end - begin;
    tensor.shape = *std::exchange(shape_, {});
    tensor.dtype = dtype_from_name(tensor.dtype_name);
    if (tensor.dtype_name == kPackedPairs) {
      if (tensor.shape.empty() || tensor.shape.back() % 2 != 0) {
        tensor.dtype = nullptr;
      } else {
        tensor.shape.back() /= 2;
      }
    }
    if (tensor.dtype && checked_bytes(tensor.shape, tensor.dtype->size) != tensor.length) {
      throw_corrupt("'" + tensor.key + "' is " + tensor.dtype_name + " " + to_text(tensor.shape) +
                    ", but has " + std::to_string(tensor.length) + " bytes");
    }
  }

  void check_layout() const {
    int64_t end = data_start();
    for (const Safetensor& tensor : tensors_) {
      if (tensor.start != end) {
        throw_corrupt("the bytes of '" + tensor.key + "' " +
                      (tensor.start < end ? "overlap another tensor's" : "follow a gap"));
      }
      end += tensor.length;
      if (tensor.offsets && tensor.offsets->size() != tensor.shape.size()) {
        throw_corrupt("'" + tensor.key + "' has shape " + to_text(tensor.shape) +
                      ", but the offsets " + to_text(*tensor.offsets));
      }
    }
    if (end != file_size_) {
      throw_corrupt("it has " + std::to_string(file_size_ - end) + " bytes after its last tensor");
    }
  }

  std::string_view header_;
  int64_t file_size_;
  std::vector<Safetensor> tensors_;
  std::unordered_map<std::string, size_t> positions_;
  // The last tensor's shape and data_offsets, until `complete_tensor` takes them.
  std::optional<Shape> shape_;
  std::optional<Shape> range_;
  std::optional<std::string> sharding_;
};

}  // namespace

std::string read_safetensors_header(const ByteRange& file) {
  if (file.size() == 0) throw_corrupt("the file is empty");
  if (file.size() < kLengthBytes) throw_corrupt("it is too short to be a safetensors file");
  const std::string start = file.read(0, kLengthBytes);
  if (start == "version ") throw_corrupt("it is a Git LFS pointer; run git lfs pull");
  const uint64_t length = ByteCursor(start).number(kLengthBytes);
  if (length > kMaxSafetensorsHeaderBytes ||
      !file.contains(kLengthBytes, static_cast<int64_t>(length))) {
    throw_corrupt("it has " + std::to_string(file.size()) +
                  " bytes, but announces a safetensors header of " + std::to_string(length) +
                  (length > kMaxSafetensorsHeaderBytes ? ", over the limit of 100 MB" : ""));
  }
  return file.read(kLengthBytes, static_cast<int64_t>(length));
}

std::vector<Safetensor> parse_safetensors_header(std::string_view header, int64_t file_size) {
  return HeaderParser(header, file_size).run();
}

}  // namespace shardproof::detail
