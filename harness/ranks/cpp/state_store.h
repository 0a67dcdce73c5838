// Holds a rank's named states between requests.
#pragma once

#include <map>

#include "protocol/channel.h"
#include "ranks/cpp/job.h"
#include "shardproof/checkpoint.h"
#include "values/node.h"

namespace harness {

// Simulates a collective in flight whose outputs are the given tensors. The constructor sets their
// data aside and fills them with poison bytes, and `wait` restores the data. So code that reads
// them without waiting gets wrong values.
class PendingCollective : public shardproof::Pending {
 public:
  explicit PendingCollective(std::vector<at::Tensor> tensors);

  void wait(std::chrono::milliseconds timeout) override;
  bool is_pending() const { return !targets_.empty(); }

 private:
  std::vector<at::Tensor> targets_;  // Byte views of the tensors; empty after `wait`.
  std::vector<at::Tensor> data_;     // The real bytes of each target.
};

struct StoredState {
  shardproof::State state;

  // The buffers that the `build` request marked as watched. Every report includes all their bytes.
  std::vector<at::Tensor> watched;
};

// The states by name. Several names may be aliases of one state. Not thread-safe.
class StateStore {
 public:
  // If there is no such state, `find` returns null and `at` throws std::out_of_range.
  StoredState* find(const std::string& name) const;
  shardproof::State& at(const std::string& name) const { return states_.at(name)->state; }

  // Stores a state. If `name` exists, the new state replaces the old one under all its aliases.
  void put(const std::string& name, StoredState stored);

  // Makes `name` another name for the state `existing`.
  void alias(const std::string& name, const std::string& existing);

  // Forgets the state `name` if it exists, or every state if no name is given. Memory that no
  // remaining state shares is filled with poison first, so that a later use of it shows.
  void drop(const std::optional<std::string>& name);

  // Makes tensors of the state `name` the outputs of a PendingCollective each. An item of `tensors`
  // lists all the paths that lead to one tensor; a tied tensor has several.
  void make_pending(const std::string& name,
                    const std::vector<std::vector<std::vector<Key>>>& tensors);

  // Waits for every collective that make_pending has started.
  void complete_pending();

  // The handles of async saves, by checkpoint. A handle is kept until its save is waited on.
  std::map<std::string, std::unique_ptr<shardproof::AsyncSave>> async_saves;

  // The training jobs of the current case, by name.
  std::map<std::string, std::unique_ptr<Job>> jobs;

 private:
  std::map<std::string, std::shared_ptr<StoredState>> states_;
  std::vector<std::shared_ptr<PendingCollective>> pending_;
};

}  // namespace harness
