// Works out which boxes of a source state are copied where in a rank's target state. The plan is
// plain data, so the same one serves transfers over the network and loads from files.
#pragma once

#include <string>
#include <vector>

#include "base/error_collector.h"
#include "plan/manifest.h"
#include "plan/match.h"

namespace shardproof::detail {

struct Copy {
  Region from;  // In the source.
  Region to;    // In the target; of the same size.
};

// A list of copies that takes 12 bytes for each. Tensors that are alike need the same copies, so
// those are stored once, as patterns.
class Copies {
 public:
  size_t size() const { return entries_.size(); }
  void reserve(size_t count) { entries_.reserve(count); }
  Copy operator[](size_t i) const;

  // The parts of a copy, for loops that cannot afford to put it together. The tensors of a
  // pattern mean nothing.
  int source(size_t i) const { return entries_[i].source; }
  int target(size_t i) const { return entries_[i].target; }
  const Copy& pattern(size_t i) const { return patterns_[entries_[i].pattern]; }
  int pattern_number(size_t i) const { return entries_[i].pattern; }
  size_t pattern_count() const { return patterns_.size(); }

  // Returns each copy's region of `views`. `side` is &Copy::from or &Copy::to.
  ViewList views_of(const Views& views, Region Copy::* side) const;

  void push_back(Copy copy);
  // Appends copy `i` again, between other tensors.
  void repeat(size_t i, int source, int target) {
    entries_.push_back({source, target, entries_[i].pattern});
  }

 private:
  struct Entry {
    int source;
    int target;
    int pattern;
  };

  std::vector<Entry> entries_;
  std::vector<Copy> patterns_;
};

// Two regions of the source that must hold equal values, because the target ties their tensors
// together and can keep only one of them.
struct Comparison {
  Region first;
  Region second;
  int target;  // The id of the tied tensor in the target.
};

struct CopyPlan {
  Copies copies;
  // Target regions to set to zero. When a whole value fills a partial sum, the first term gets the
  // value and the others get zeros.
  std::vector<Region> zeros;
  std::vector<Comparison> comparisons;
  std::vector<int> filled;  // The ids of the target tensors that have a source, each once.
};

// Plans the copies for the pairings that `match` returned. Adds `shape_mismatch` if the source's
// shards do not cover the target's, or if the two are partial sums with different numbers of terms.
// Nothing is copied from or to the meta device.
CopyPlan plan_copies(const Manifest& source, const Manifest& target,
                     const std::vector<Pairing>& pairings, ErrorCollector& errors);

// Plans the copies for a target whose tensors and shards are the same as the source's.
CopyPlan plan_identical_copy(const Manifest& target);

// The error message for a comparison that found a difference. `rank` is the global rank whose
// template has the tie.
std::string tie_conflict_message(const Manifest& source, const Comparison& comparison, int rank);

}  // namespace shardproof::detail
