// What a rank says that it holds.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "scenario/declaration.h"

namespace harness {

// Bytes in row-major order: themselves if they fit one block, or else a CRC32 for each block.
struct Blob {
  int64_t number = 0;  // For fetching a block.
  int64_t bytes = 0;
  std::string_view data;
};

struct ReportedLocal {
  Shape shape;
  Shape strides;
  uint64_t address = 0;
  std::optional<std::vector<Box>> boxes;
  std::optional<Blob> blob;  // Unset on the meta device.
};

struct ReportedTensor {
  Shape shape;
  std::string dtype;
  std::optional<std::string> device;  // A rank with no shard may not know.
  bool sharded = false;
  bool pending = false;
  std::optional<bool> parameter;  // Unset where the language has no such class.
  bool requires_grad = false;

  // A sharded tensor gives its placements, or else its locals' boxes and its number of terms.
  std::optional<std::vector<Placement>> placements;
  int terms = 1;
  std::vector<ReportedLocal> locals;
};

struct ReportedState {
  Node tree;
  std::vector<ReportedTensor> tensors;  // One for each tensor leaf, tied or not.
  std::vector<Blob> watched;            // The state's watched buffers, in order.
};

struct Report {
  std::map<std::string, ReportedState> states;
  std::function<std::string(const Blob& blob, int64_t block)> fetch;
};

// One way in which a rank differs from the model.
struct Finding {
  std::string state;
  std::string path;
  std::string text;
};

}  // namespace harness
