#include "plan/batching.h"

#include <utility>

#include "base/round_up.h"

namespace shardproof::detail {

std::vector<Batch> cut_into_batches(std::vector<View> views, const MessageLimits& limits) {
  std::vector<Batch> batches;
  int64_t batch_bytes = 0;
  const auto emit = [&](Message message) {
    if (batches.empty() || batch_bytes >= limits.batch_bytes ||
        std::ssize(batches.back()) >= limits.batch_messages) {
      batches.emplace_back();
      batch_bytes = 0;
    }
    batch_bytes += message.bytes;
    batches.back().push_back(std::move(message));
  };

  Message bucket;
  for (View& view : views) {
    const int64_t bytes = view.bytes();
    const int element = view.dtype->size;
    if (bytes >= limits.min_unbucketed_bytes) {
      for (const Box& slab : slabs(whole(view.size), limits.max_message_bytes / element)) {
        emit({{{view.part(slab), 0}}, volume(slab.size) * element});
      }
    } else if (bytes > 0) {
      if (round_up(bucket.bytes, element) + bytes > limits.bucket_bytes)
        emit(std::exchange(bucket, {}));
      const int64_t offset = round_up(bucket.bytes, element);
      bucket.parts.push_back({std::move(view), offset});
      bucket.bytes = offset + bytes;
    }
  }
  if (bucket.bytes > 0) emit(std::move(bucket));
  return batches;
}

}  // namespace shardproof::detail
