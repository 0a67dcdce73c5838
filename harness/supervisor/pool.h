// Running ranks of one subject, each with its warden.
#pragma once

#include <list>
#include <memory>
#include <optional>

#include "supervisor/crew.h"
#include "supervisor/scratch.h"
#include "supervisor/subject.h"

namespace harness {

struct Platform {
  std::string backend = "gloo";
  std::string device = "cpu";
  Launcher launcher;
};

// Pools of one kind can stand in for each other.
struct PoolKind {
  SubjectProgram subject;
  int ranks = 0;
  bool intercepts_files = false;
  bool timed = false;  // The allocator keeps its usual settings.

  bool operator==(const PoolKind&) const = default;
};

// The end of what one rank has printed.
struct RankLog {
  int rank = 0;
  std::string file;
  std::string tail;
};

class Pool {
 public:
  Pool(PoolKind kind, Scratch& scratch);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();  // Returns once every rank is gone.

  const PoolKind& kind() const { return kind_; }
  int ranks() const { return kind_.ranks; }
  const Capabilities& capabilities() const { return capabilities_; }

  // Once a rank has crashed, the others get little time. Ranks that skip a step are ended if others
  // are still in it, so that those do not wait for them. Throws Interrupted, or std::runtime_error
  // if the harness fails.
  Outcomes start(const Platform& platform);
  Outcomes ask(const Request& request, double seconds);

  bool has_all_ranks() const { return has_all_ranks_; }

  // How long another host may be silent before its ranks count as hung.
  void set_link_patience(double seconds);

  // Logs are shown from here on.
  void mark_logs();
  std::vector<RankLog> logs() const;

 private:
  void tell(int rank, const Request& request, double seconds);
  Outcome hear(int rank);
  Outcomes collect(double seconds, bool is_step);
  void end_skipping_ranks(const Outcomes& outcomes);
  std::filesystem::path log_file(const std::string& of) const;
  std::filesystem::path log_file(int rank) const;

  PoolKind kind_;
  Scratch& scratch_;
  std::filesystem::path meeting_folder_;
  std::unique_ptr<Crew> crew_;
  std::vector<uintmax_t> log_marks_;
  Capabilities capabilities_;
  bool has_all_ranks_ = true;
};

// Pools that are between cases.
class IdlePools {
 public:
  // Null if there is none.
  std::unique_ptr<Pool> take(const PoolKind& kind);

  // Stops the least recently used ones when there are too many ranks.
  void put(std::unique_ptr<Pool> pool);

  void clear() { pools_.clear(); }

 private:
  std::list<std::unique_ptr<Pool>> pools_;
};

}  // namespace harness
