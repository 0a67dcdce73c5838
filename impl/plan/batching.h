// Cuts what one rank sends to another into bounded messages and batches.
//
// The cuts depend only on the views' sizes and dtypes. So a sender and a receiver that list the
// same boxes in the same order agree on every message, however each of them stores its own side.
#pragma once

#include <cstdint>
#include <vector>

#include "layout/view.h"

namespace shardproof::detail {

struct MessageLimits {
  int64_t alone_from = 64 << 10;  // Smaller views share a bucket.
  int64_t bucket = 1 << 20;       // At least `alone_from`.
  int64_t piece = 4 << 20;        // Larger views are cut. At least 16.
  // A batch is closed once it has this many bytes or messages.
  int64_t batch_bytes = 2 << 20;
  int batch_messages = 16;
};

struct Parcel {
  View view;
  int64_t offset;  // Of its row-major bytes in the message; a multiple of the element size.
};

struct Message {
  std::vector<Parcel> parcels;
  int64_t bytes = 0;  // Never 0.
};

using Batch = std::vector<Message>;

std::vector<Batch> cut_into_batches(std::vector<View> views, const MessageLimits& limits = {});

}  // namespace shardproof::detail
