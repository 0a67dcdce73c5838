#include "ops/local_copy.h"

#include "layout/cover.h"

namespace shardproof::detail {
namespace {

// The addresses from a view's first byte to its last, as a box of one dimension.
Box span_of(const View& view) {
  return {Shape{reinterpret_cast<intptr_t>(view.data)}, Shape{view.extent()}};
}

}  // namespace

LocalCopy::LocalCopy(const Views& source, const Views& target, const CopyPlan& plan) {
  copies_.reserve(plan.copies.size());
  for (const Copy& copy : plan.copies) {
    Step step{view_of(target, copy.to), view_of(source, copy.from)};
    if (!step.to.is_same_as(step.from)) copies_.push_back(std::move(step));
  }
  for (const Region& region : plan.zeros) zeros_.push_back(view_of(target, region));
  protect_overwritten_sources();
}

void LocalCopy::protect_overwritten_sources() {
  std::vector<Box> spans;
  spans.reserve(copies_.size());
  std::vector<const Box*> boxes;
  boxes.reserve(copies_.size());
  for (const Step& step : copies_) boxes.push_back(&spans.emplace_back(span_of(step.to)));
  const BoxSet written(boxes);
  for (Step& step : copies_) {
    if (written.overlapping(span_of(step.from)).empty()) continue;
    const Buffer& buffer = buffers_.emplace_back(allocate_buffer(step.to.bytes(), step.to.device));
    const View backup = row_major_view(buffer.data, step.to.size, step.to.dtype, buffer.device);
    backups_.push_back({backup, std::exchange(step.from, backup)});
  }
}

void LocalCopy::run() const {
  for (const Step& step : backups_) copy_values(step.to, step.from);
  for (const Step& step : copies_) copy_values(step.to, step.from);
  for (const View& view : zeros_) zero_values(view);
}

}  // namespace shardproof::detail
