// Groups the views that one rank sends to another into messages, and the messages into batches.
// Small views are packed into one message, a bucket, and large ones are split, so that messages and
// batches have bounded sizes.
//
// The grouping depends only on the views' sizes and dtypes. So a sender and a receiver that list
// the same boxes in the same order agree on every message, whatever strides and devices each of
// them has.
#pragma once

#include <cstdint>
#include <vector>

#include "layout/view_list.h"

namespace shardproof::detail {

struct MessageLimits {
  int64_t min_unbucketed_bytes = 64 << 10;  // Smaller views share a bucket.
  // A bucket's largest size. It must be at least `min_unbucketed_bytes`.
  int64_t bucket_bytes = 1 << 20;
  // Larger views are split. It must be at least 16, the size of the largest element.
  int64_t max_message_bytes = 4 << 20;
  // A batch is closed once it has this many bytes or messages.
  int64_t batch_bytes = 2 << 20;
  int batch_messages = 16;
};

// For data that its receivers pass on. Each hop delays it by one batch, so the batches are small.
inline constexpr MessageLimits kRelayLimits{
    .bucket_bytes = 512 << 10, .max_message_bytes = 512 << 10, .batch_bytes = 256 << 10};

// A view whose values travel, in row-major order, as a part of a message.
struct MessagePart {
  int view;    // A position in Batches::views.
  int offset;  // Where its bytes start in the message; a multiple of the element size.
};

struct Message {
  std::vector<MessagePart> parts;
  int64_t bytes = 0;  // Never 0.
  // Set if the parts lie in memory just as in the message, which then needs no packing.
  std::byte* in_place = nullptr;
};

// Messages that are handed to the backend together.
using Batch = std::vector<Message>;

struct Batches {
  ViewList views;
  std::vector<Batch> list;
};

// Empty views are left out. Only memory on `device` is used in place.
Batches cut_into_batches(ViewList views, DeviceId device, const MessageLimits& limits = {});

}  // namespace shardproof::detail
