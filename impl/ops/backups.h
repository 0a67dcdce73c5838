// Keeps the old values of views that an operation reads, where it also overwrites them.
#pragma once

#include <vector>

#include "layout/overlap.h"
#include "tensor/memory.h"

namespace shardproof::detail {

class Backups {
 public:
  // Replaces each of `sources` that may share memory with `written` by a view of new memory.
  void protect(ViewList& sources, const SpannedAddresses& written) {
    for (size_t i = 0; i < sources.size(); ++i) {
      if (!written.meets(sources, i)) continue;
      const View source = sources[i];
      const Buffer& buffer = buffers_.emplace_back(allocate_buffer(source.bytes(), source.device));
      const View backup = row_major_view(buffer.data, source.size, source.dtype, buffer.device);
      originals_.push_back(source);
      backups_.push_back(backup);
      sources.set(i, backup, sources.form(i).sent_as);
    }
  }

  // Copies the values into that memory. Call this before anything is written.
  void fill() const { copy_values(backups_, originals_); }

 private:
  std::vector<Buffer> buffers_;
  ViewList originals_;
  ViewList backups_;
};

// Removes the copies whose source is the very view that is their target.
inline void drop_copies_onto_themselves(ViewList& to, ViewList& from) {
  const auto is_needless = [&](size_t i) {
    return to.data(i) == from.data(i) && to[i].is_same_as(from[i]);
  };
  size_t first = 0;
  while (first < to.size() && !is_needless(first)) ++first;
  if (first == to.size()) return;
  ViewList targets;
  ViewList sources;
  for (size_t i = 0; i < to.size(); ++i) {
    if (is_needless(i)) continue;
    targets.push_back(to[i]);
    sources.push_back(from[i]);
  }
  to = std::move(targets);
  from = std::move(sources);
}

}  // namespace shardproof::detail
