#include "plan/batching.h"

#include <utility>

#include "base/round_up.h"

namespace shardproof::detail {

namespace {

// On a GPU, neighbouring views may belong to different allocations, which one transfer cannot span.
std::byte* address_in_place(const Message& message, const ViewList& views, DeviceId device) {
  if (message.parts.size() > 1 && !device.is_host()) return nullptr;
  std::byte* const start = views.data(message.parts[0].view);
  int64_t reached = 0;
  for (const auto& [view, offset] : message.parts) {
    const ViewList::Form& form = views.form(view);
    if (!form.is_as_sent || form.view.device != device || offset != reached ||
        views.data(view) != start + offset) {
      return nullptr;
    }
    reached += form.bytes;
  }
  return start;
}

}  // namespace

Batches cut_into_batches(ViewList views, DeviceId device, const MessageLimits& limits) {
  std::vector<Batch> batches;
  int64_t batch_bytes = 0;
  const auto emit = [&](Message message) {
    if (batches.empty() || batch_bytes >= limits.batch_bytes ||
        std::ssize(batches.back()) >= limits.batch_messages) {
      batches.emplace_back();
      batch_bytes = 0;
    }
    batch_bytes += message.bytes;
    message.in_place = address_in_place(message, views, device);
    batches.back().push_back(std::move(message));
  };

  Message bucket;
  for (int i = 0, given = static_cast<int>(views.size()); i < given; ++i) {
    const int64_t bytes = views.form(i).bytes;
    const Dtype dtype = views.form(i).sent_as;
    if (bytes >= limits.min_unbucketed_bytes) {
      const View view = views[i];
      for (const Box& slab : slabs(whole(view.size), limits.max_message_bytes / dtype->size)) {
        views.push_back(view.part(slab), dtype);
        emit({{{static_cast<int>(views.size()) - 1, 0}}, volume(slab.size) * dtype->size});
      }
    } else if (bytes > 0) {
      int64_t offset = round_up(bucket.bytes, dtype->size);
      if (offset + bytes > limits.bucket_bytes) {
        emit(std::exchange(bucket, {}));
        offset = 0;
      }
      bucket.parts.push_back({i, static_cast<int>(offset)});
      bucket.bytes = offset + bytes;
    }
  }
  if (bucket.bytes > 0) emit(std::move(bucket));
  return {std::move(views), std::move(batches)};
}

}  // namespace shardproof::detail
