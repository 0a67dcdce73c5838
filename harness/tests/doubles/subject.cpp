// A subject that runs the reference library on the test doubles of CUDA and NCCL. If the
// environment variable PLANTED_BUG is set, it names a rule for the subject to break.
#include <cstdlib>

#include "tests/doubles/planted.h"
#include "tests/doubles/stand_in.h"

std::unique_ptr<shardproof::Subject> shardproof::make_subject() {
  doubles::install_stand_in();
  const char* bug = std::getenv("PLANTED_BUG");
  if (bug == nullptr || *bug == '\0') return std::make_unique<ReferenceSubject>();
  return doubles::make_planted_subject(bug);
}
