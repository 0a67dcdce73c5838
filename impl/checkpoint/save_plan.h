// Turns the union of the ranks' states into items and records, and says who writes which. Every
// member that plans the same union gets the same result.
#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <vector>

#include "base/error_collector.h"
#include "formats/dcp/index.h"
#include "plan/merge.h"

namespace shardproof::detail {

// A box of a tensor that goes into a record.
struct Payload {
  int spread;
  Box box;
  // Where the record's writer has these values. Null if the box is empty, or must first be brought
  // together from several members.
  const Holder* local = nullptr;

  bool needs_assembly() const { return !local && volume(box.size) > 0; }
};

struct Record {
  int writer;     // A member.
  Outline value;  // Refers to `payloads`.
  absl::InlinedVector<Payload, 1> payloads;
};

// Points into the union.
struct SavePlan {
  Index index;  // Without files and locations.
  std::vector<Record> records;
  // By item. It has one record for each chunk, or one for a non-tensor, and they are consecutive.
  std::vector<int> first_record;
  // The records that their writers can write alone, and then those that need assembly, in rounds
  // that keep each writer's memory bounded.
  std::vector<int> direct;
  std::vector<std::vector<int>> rounds;
};

// `old_key_rule` is PyTorch 2.3's. Adds `unsupported` for flat keys that collide, a root that is
// not a dict, or a leaf that the format cannot hold.
SavePlan plan_save(const Union& merged, bool old_key_rule, Findings& findings);

// `locations` are by record.
void set_locations(SavePlan& plan, const std::vector<Location>& locations);

}  // namespace shardproof::detail
