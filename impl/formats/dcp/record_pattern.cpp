#include "formats/dcp/record_pattern.h"

#include <cstring>

#include "base/crc32.h"
#include "formats/pickle/torch_pickle.h"
#include "layout/view.h"

namespace shardproof::detail {
namespace {

constexpr int64_t kLargestPatternData = 60 << 10;

// Offsets in the zip format's data descriptor, and in its central header.
constexpr size_t kDescriptorCrc = 4;
constexpr size_t kCentralCrc = 16;
constexpr size_t kCentralName = 46;

class StringFile final : public OutputFile {
 public:
  void append(std::string_view more) override { bytes += more; }
  void sync_and_close() override {}

  std::string bytes;
};

}  // namespace

RecordPattern::RecordPattern(Dtype dtype, const Shape& size)
    : data_bytes_(volume(size) * dtype->size) {
  PickleWriter pickle;
  write_value(pickle, TensorRef{0}, {{dtype, "0", size, row_major_strides(size)}});
  StringFile file;
  ZipWriter zip(file);
  zip.add_entry("data.pkl", pickle.finish());
  zip.begin_entry("data/0", static_cast<int64_t>(data_bytes_));
  const size_t start = zip.position();
  zip.append(std::string(data_bytes_, '\0'));
  zip.end_entry();
  zip.add_entry("version", "3\n");
  zip.end_archive();
  zip.flush();
  before_ = file.bytes.substr(0, start);
  after_ = file.bytes.substr(start + data_bytes_);
  central_crc_ = after_.find("archive/data/0") - kCentralName + kCentralCrc;
}

void RecordPattern::set_crc(std::string_view data) {
  const uint32_t crc = crc32(data);
  std::memcpy(after_.data() + kDescriptorCrc, &crc, sizeof crc);
  std::memcpy(after_.data() + central_crc_, &crc, sizeof crc);
}

void RecordPattern::write(std::string_view data, ZipWriter& out) {
  set_crc(data);
  out.add_archive({before_, data, after_});
}

const char* RecordPattern::data_in(std::string_view record) {
  if (record.size() != before_.size() + data_bytes_ + after_.size() ||
      !record.starts_with(before_)) {
    return nullptr;
  }
  set_crc(record.substr(before_.size(), data_bytes_));
  return record.ends_with(after_) ? record.data() + before_.size() : nullptr;
}

RecordPattern* RecordPatterns::find(Dtype dtype, const Shape& size) {
  const int64_t bytes = volume(size) * dtype->size;
  if (bytes == 0 || bytes > kLargestPatternData || size.size() > kMaxDimensions) return nullptr;
  return &patterns_.try_emplace({dtype, size}, dtype, size).first->second;
}

}  // namespace shardproof::detail
