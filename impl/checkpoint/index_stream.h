// Brings the locations of a save's records from their writers to the member that writes the index.
//
// The index lists every chunk of every member, which at scale is far more than one member should
// hold. So the items are cut into windows of bounded size, and are reported and written one window
// at a time.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/save_plan.h"

namespace shardproof::detail {

// About how many chunks a window has. An index of several windows has its chunks in lists.
inline constexpr int64_t kWindowChunks = 1 << 16;

// It is the same on all members. The plan must outlive it.
class IndexStream {
 public:
  // Returns every member's report on that window.
  using Fetch = std::function<std::vector<std::string>(int window)>;

  explicit IndexStream(const SavePlan& plan, int64_t window_chunks = kWindowChunks);

  // The windows that `write` fetches, in its order. A large index takes several passes.
  std::vector<int> schedule() const;

  // Returns this member's report on each window. `locations` has an entry for each of the plan's
  // records, which matters only where `member` is the writer.
  std::vector<std::string> reports(int member, const std::vector<Location>& locations) const;

  // Passes the index's bytes to `sink`, in order. `files` has each member's data file.
  void write(std::vector<std::string> files, const Fetch& fetch, const IndexSink& sink) const;

 private:
  int windows() const { return static_cast<int>(bounds_.size()) - 1; }
  std::vector<Item> items_in(int window, const std::vector<std::string>& reports) const;

  const SavePlan& plan_;
  std::vector<int> bounds_;  // The first item of each window, and then the number of items.
};

}  // namespace shardproof::detail
