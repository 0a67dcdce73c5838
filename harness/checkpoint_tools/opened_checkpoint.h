// What inspect, verify and diff share: opening a checkpoint, and reporting what is wrong with it.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <utility>

#include "checkpoint/record_reader.h"

namespace harness {

namespace impl = shardproof::detail;

// Counts the damaged or unreadable parts of a checkpoint, and prints the first ones as they are
// found.
class Problems {
 public:
  explicit Problems(std::ostream& out) : out_(out) {}

  // Runs `action`. If it throws a shardproof::Error, reports that as a problem and returns its
  // message. An `io` error says nothing about the checkpoint, so it is thrown on.
  std::optional<std::string> check(const std::function<void()>& action);

  size_t count() const { return count_; }

 private:
  std::ostream& out_;
  size_t count_ = 0;
};

// A decoded index, and a reader for the records that it lists.
struct OpenedCheckpoint {
  OpenedCheckpoint(const impl::Folder& folder, impl::Index read)
      : index(std::move(read)), reader(folder, index) {}
  OpenedCheckpoint(const OpenedCheckpoint&) = delete;

  // Throws shardproof::Error if the index alone shows that the item cannot be read.
  static void check_indexed(const impl::Item& item);

  const impl::Index index;
  impl::RecordReader reader;
};

// Throws UsageError, or shardproof::Error (corrupt, io).
std::unique_ptr<OpenedCheckpoint> open_checkpoint(const std::filesystem::path& path);

int64_t bytes_of(impl::Dtype dtype, const shardproof::Shape& shape);

}  // namespace harness
