// Follows what a case's interrupted saves turn out to have left, across ranks and restarts.
#pragma once

#include "model/outline.h"
#include "verdict/outcome.h"

namespace harness {

class CourseKeeper {
 public:
  explicit CourseKeeper(std::vector<Course> courses) : courses_(std::move(courses)) {}

  const Discoveries& discoveries() const { return discoveries_; }

  // What a load at that step may find, or nothing if that is not in question. Steps count from 1.
  std::vector<int> versions_at(int step) const;

  // Takes in a step's outcomes. Makes them wrong if the ranks have found different versions, or one
  // older than a save that returned.
  void observe(int step, Outcomes& outcomes);

  // Whether that step was a load that rightly found nothing to go on with.
  bool ends_at(int step) const { return courses_[0].ends_at == step; }

 private:
  std::vector<Course> courses_;  // Those that fit all that has been seen.
  Discoveries discoveries_;
  std::map<int, int> returned_;  // By step: a rank whose call returned.
};

}  // namespace harness
