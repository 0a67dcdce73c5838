// A rank's report of the states that it holds, and the findings that the checker makes from it.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/topology.h"
#include "scenario/declaration.h"

namespace harness {

// The bytes of a local tensor, in row-major order, or of a watched buffer.
struct Blob {
  int64_t number = 0;  // Identifies the blob to Report::fetch.
  int64_t bytes = 0;   // The length of the real data.

  // The data itself if it fits one block (kBlockBytes), or else a CRC32 of each block. It points
  // into the payload that the report was parsed from, which must outlive it.
  std::string_view data;
};

// One local tensor: a whole plain tensor, or one of the rank's shards.
struct ReportedLocal {
  Shape shape;
  Shape strides;
  uint64_t address = 0;
  std::optional<std::vector<Box>> boxes;  // The parts of the global tensor that it holds.
  std::optional<Blob> blob;               // Unset on the meta device.
};

struct ReportedTensor {
  Shape shape;
  std::string dtype;
  std::optional<std::string> device;  // A rank that holds no shard may not know it.
  bool sharded = false;
  bool pending = false;

  // Whether it is a Parameter. It is unset if the rank's language has no such class.
  std::optional<bool> parameter;

  bool requires_grad = false;

  // A sharded tensor gives either its placements, or else its number of terms and the boxes of its
  // local tensors.
  std::optional<std::vector<Placement>> placements;
  std::optional<MeshOfRanks> submesh;  // Set if the placements are not on the case's own mesh.
  int terms = 1;
  std::vector<ReportedLocal> locals;
};

struct ReportedState {
  Node tree;
  std::vector<ReportedTensor> tensors;  // One for each tensor leaf, tied or not.
  std::vector<Blob> watched;            // The state's buffers that are Buffer::watched, in order.
};

struct Report {
  std::map<std::string, ReportedState> states;

  // Asks the rank for the bytes of one block of a blob, as they are at the time of the call.
  std::function<std::string(const Blob& blob, int64_t block)> fetch;
};

// One way in which a rank differs from the model.
struct Finding {
  std::string state;
  std::string path;
  std::string text;
};

}  // namespace harness
