// Pools of running ranks. A pool is a set of connected ranks of one subject, each with its warden.
// It can serve many cases in turn, which saves starting the ranks for each.
#pragma once

#include <list>
#include <memory>
#include <optional>

#include "results/case_result.h"
#include "supervisor/scratch.h"
#include "supervisor/subject.h"
#include "supervisor/warden_group.h"

namespace harness {

// Where ranks run, and how they communicate.
struct Platform {
  std::string backend = "gloo";
  std::string device = "cpu";
  Launcher launcher;
};

// The properties that are fixed when a pool starts. Pools of equal kind are interchangeable.
struct PoolKind {
  SubjectProgram subject;
  int ranks = 0;
  int hosts = 0;  // The number of hosts to simulate, at most `ranks`, or 0 for the real ones.
  bool intercepts_files = false;
  bool timed = false;  // If true, the allocator keeps its default settings.

  // Set if the ranks are to be forked. It is the `turn` (see ForkServers::get) of rank 0's server.
  std::optional<int> first_server;

  bool operator==(const PoolKind&) const = default;
};

// The supervisor's end of the connections to a pool's wardens. Not thread-safe.
class RankPool {
 public:
  // No process runs until `start`. `scratch` must outlive the pool.
  RankPool(PoolKind kind, Scratch& scratch);

  RankPool(const RankPool&) = delete;
  RankPool& operator=(const RankPool&) = delete;

  // Stops the wardens, and returns once every rank is gone.
  ~RankPool();

  const PoolKind& kind() const { return kind_; }
  int ranks() const { return kind_.ranks; }
  const Capabilities& capabilities() const { return capabilities_; }

  // Starts the wardens and their ranks, and returns each rank's outcome. Call it once, before
  // `ask`. Throws Interrupted, or std::runtime_error if the harness fails.
  Outcomes start(const Platform& platform, ForkServers& servers);

  // Sends `request` to every warden, and waits up to `seconds` for their outcomes. Once a rank has
  // crashed, the others get only a second more. Ranks that skip a step are ended if others are
  // still in it, so that those do not wait for them. Throws as `start` does.
  Outcomes ask(const Request& request, double seconds);

  // Returns false once `ask` has ended a rank that skipped. The pool cannot be reused then.
  bool has_all_ranks() const { return has_all_ranks_; }

  // Sets how long another host may be silent before its ranks count as hung.
  void set_silence_timeout(double seconds);

  // Makes `logs` ignore everything written so far, which belongs to earlier cases.
  void mark_logs();

  // Returns the end of the log of each rank that has written something.
  std::vector<RankLog> logs() const;

 private:
  std::unique_ptr<WardenGroup> start_wardens(const Launcher& launcher, ForkServers& servers);
  std::optional<std::string> why_hosts_do_not_fit() const;
  void note_ready(int rank, const RankReady& ready);
  void send_to(int rank, const Request& request, double seconds);
  Reply receive_from(int rank);
  Outcomes collect(double seconds, bool is_step);
  void end_skipping_ranks(const Outcomes& outcomes);
  std::filesystem::path log_file(const std::string& of) const;
  std::filesystem::path log_file(int rank) const;

  PoolKind kind_;
  Scratch& scratch_;
  std::filesystem::path meeting_folder_;
  std::unique_ptr<WardenGroup> wardens_;

  // The size of each rank's log at the last `mark_logs`.
  std::vector<uintmax_t> log_marks_;

  Capabilities capabilities_;
  bool has_all_ranks_ = true;
};

// A cache of the pools that no case is using. Not thread-safe.
class IdlePools {
 public:
  // Removes and returns a pool of that kind, or returns null if there is none.
  std::unique_ptr<RankPool> take(const PoolKind& kind);

  // Keeps `pool` for later, and stops the least recently used pools if too many ranks are idle.
  void put(std::unique_ptr<RankPool> pool);

  void clear() { pools_.clear(); }

 private:
  std::list<std::unique_ptr<RankPool>> pools_;
};

}  // namespace harness
