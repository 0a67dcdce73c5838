// A checkpoint that a tool has opened, and what is found to be wrong with it.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>

#include "checkpoint/record_reader.h"

namespace harness {

namespace stored = shardproof::detail;

// Prints each problem as it is found.
class Problems {
 public:
  explicit Problems(std::ostream& out) : out_(out) {}

  // Runs the check, and returns what was wrong, if anything. A failure of the system is thrown on.
  std::optional<std::string> check(const std::function<void()>& action);

  size_t count() const { return count_; }

 private:
  std::ostream& out_;
  size_t count_ = 0;
};

struct Opened {
  Opened(const stored::Folder& folder, stored::Index read)
      : index(std::move(read)), reader(folder, index) {}
  Opened(const Opened&) = delete;

  // Throws what the index alone shows to be wrong with the item.
  static void check_indexed(const stored::Item& item);

  const stored::Index index;
  stored::RecordReader reader;
};

// Throws UsageError, or shardproof::Error (corrupt, io).
std::unique_ptr<Opened> open_checkpoint(const std::filesystem::path& path);

int64_t bytes_of(stored::Dtype dtype, const shardproof::Shape& shape);

}  // namespace harness
