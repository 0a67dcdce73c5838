// An index in the compact form that a load works from.
//
// An Item takes several hundred bytes and a few allocations, which for a small tensor is more work
// than reading it. Here an item is a few numbers, and tensors that are stored alike share one
// description of their chunks.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "formats/dcp/index.h"
#include "plan/tensor_specs.h"

namespace shardproof::detail {

// The keys of an index's items, and where their records are.
class StoredItems {
 public:
  int size() const { return static_cast<int>(entries_.size()); }
  bool is_tensor(int item) const { return entries_[item].is_tensor; }

  std::string_view key(int item) const {
    const size_t start = item == 0 ? 0 : entries_[item - 1].key_end;
    return std::string_view(keys_).substr(start, entries_[item].key_end - start);
  }

  // The record of a tensor's chunk, or that of an item that is not a tensor.
  const Location& location(int item, int chunk = 0) const {
    return locations_[entries_[item].first_location + chunk];
  }

  void reserve(size_t items, size_t locations) {
    entries_.reserve(items);
    locations_.reserve(locations);
  }

  // Each of these makes the calls of `add_location` that follow apply to the item.
  void add(std::string_view key, bool is_tensor) {
    keys_ += key;
    entries_.push_back({keys_.size(), static_cast<int>(locations_.size()), is_tensor});
  }
  void forget_locations(int item) {
    entries_[item].first_location = static_cast<int>(locations_.size());
  }

  void add_location(const Location& location) { locations_.push_back(location); }

 private:
  struct Entry {
    size_t key_end;
    int first_location;
    bool is_tensor;
  };

  std::string keys_;  // End to end.
  std::vector<Entry> entries_;
  std::vector<Location> locations_;
};

struct Catalog {
  std::vector<std::string> files;
  // If it is not exact, it was rebuilt from the items' paths, and has no ties.
  ExactTree tree;
  bool is_exact = false;
  StoredItems items;
  // By item. A tensor's shards are its chunks. The spec of any other item means nothing.
  TensorSpecs specs;
  std::map<int, Error> errors;  // By item, why it cannot be read.
};

Catalog catalog_of(const Index& index);

// Describes a tensor item as `Catalog::specs` does.
TensorSpec spec_of_chunks(const Item& item);

}  // namespace shardproof::detail
