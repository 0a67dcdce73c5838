#include "checkpoint_tools/row_major_reader.h"

#include <utility>

namespace harness {
namespace {

using shardproof::Box;

constexpr int64_t kWindowBytes = 8 << 20;

// Each open chunk holds a file open. A chunk beyond this limit is verified whole at its first use,
// and opened again for every later window.
constexpr size_t kMaxKeptOpen = 32;

std::vector<int64_t> volumes(const std::vector<const Box*>& boxes) {
  std::vector<int64_t> result;
  result.reserve(boxes.size());
  for (const Box* box : boxes) result.push_back(impl::volume(box->size));
  return result;
}

}  // namespace

RowMajorReader::RowMajorReader(impl::Dtype dtype, const shardproof::Shape& shape,
                               const std::vector<const Box*>& chunks, OpenChunk open,
                               std::string& window)
    : dtype_(dtype),
      windows_(impl::slabs(impl::whole(shape), kWindowBytes / dtype->size)),
      elements_left_(volumes(chunks)),
      chunks_(chunks),
      open_(std::move(open)),
      is_checked_(elements_left_.size()),
      window_(window) {}

std::string_view RowMajorReader::next() {
  if (position_ == windows_.size()) return {};
  const Box& window = windows_[position_++];
  const auto bytes = static_cast<size_t>(impl::volume(window.size) * dtype_->size);
  if (window_.size() < bytes) window_.resize(bytes);
  const impl::View all = impl::row_major_view(window_.data(), window.size, dtype_);

  for (const int chunk : chunks_.overlapping(window)) {
    auto entry = kept_open_.find(chunk);
    if (entry == kept_open_.end()) entry = kept_open_.emplace(chunk, open_(chunk)).first;
    impl::TensorReader& reader = entry->second;
    if (is_checked_[chunk]) reader.skip_checksum();

    const Box shared = impl::intersection(chunks_[chunk], window);
    const impl::TensorReader::Part part{impl::relative_to(shared, chunks_[chunk].offset),
                                        all.part(impl::relative_to(shared, window.offset))};
    reader.read({&part, 1});
    elements_left_[chunk] -= impl::volume(shared.size);
    if (elements_left_[chunk] > 0 && kept_open_.size() <= kMaxKeptOpen) continue;
    reader.finish();
    is_checked_[chunk] = true;
    kept_open_.erase(entry);
  }
  return std::string_view(window_).substr(0, bytes);
}

}  // namespace harness
