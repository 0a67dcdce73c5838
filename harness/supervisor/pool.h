// Running ranks of one subject, each with its warden.
#pragma once

#include <list>
#include <memory>

#include "process/child.h"
#include "supervisor/scratch.h"
#include "supervisor/subject.h"
#include "warden/messages.h"

namespace harness {

struct Platform {
  std::string backend = "gloo";
  std::string device = "cpu";
};

// The end of what one rank has printed.
struct RankLog {
  int rank = 0;
  std::string file;
  std::string tail;
};

class Pool {
 public:
  Pool(SubjectProgram subject, int ranks, Scratch& scratch);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();  // Returns once every rank is gone.

  const SubjectProgram& subject() const { return subject_; }
  int ranks() const { return static_cast<int>(wardens_.size()); }
  const Capabilities& capabilities() const { return capabilities_; }

  // By rank. Once one rank's outcome settles the case, the others get little time, and those that
  // do not answer are left unset. Throws Interrupted, or std::runtime_error if a warden is lost.
  using Outcomes = std::vector<std::optional<Outcome>>;
  Outcomes start(const Platform& platform);
  Outcomes ask(const Request& request, double seconds);

  // Logs are shown from here on.
  void mark_logs();
  std::vector<RankLog> logs() const;

 private:
  Outcomes collect(double seconds);
  std::filesystem::path log_file(int rank) const;

  SubjectProgram subject_;
  Scratch& scratch_;
  std::filesystem::path meeting_folder_;
  std::vector<std::unique_ptr<Child>> wardens_;
  std::vector<uintmax_t> log_marks_;
  Capabilities capabilities_;
};

// Pools that are between cases.
class IdlePools {
 public:
  // Null if there is none.
  std::unique_ptr<Pool> take(const SubjectProgram& subject, int ranks);

  // Stops the least recently used ones when there are too many ranks.
  void put(std::unique_ptr<Pool> pool);

 private:
  std::list<std::unique_ptr<Pool>> pools_;
};

}  // namespace harness
