// Every value that each path has held, in any state and on any rank. New values are chosen to
// differ from these, and a stray value is looked up among them.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "model/state.h"

namespace harness {

// Where a value first turned up. Step 0 is the declaration.
struct Origin {
  std::string state;
  int step = 0;
  int rank = 0;
};

struct PathHistory {
  std::vector<std::pair<ContentPtr, Origin>> contents;
  std::vector<std::pair<Node, Origin>> values;
  std::map<int, uint64_t> generations;  // How many were used, for each term; -1 for whole values.
};

class History {
 public:
  History(uint64_t seed, bool has_moderate_values)
      : seed_(seed), has_moderate_values_(has_moderate_values) {}

  void record(const State& state, const Origin& origin);

  uint64_t seed() const { return seed_; }
  const std::map<std::string, PathHistory>& paths() const { return paths_; }

 private:
  friend class FreshValues;

  uint64_t seed_;
  bool has_moderate_values_;
  std::map<std::string, PathHistory> paths_;
};

// New values for one state, on all ranks. Ranks get the same value for the same leaf, unless the
// tensor `differs`. Record nothing in the history until all have had theirs.
class FreshValues {
 public:
  FreshValues(History& history, const std::string& state, int step);

  // For a tensor whose other fields are set. A bool tensor is the opposite of its present content.
  ContentPtr content(const std::string& path, const Tensor& tensor, int rank);

  // Gives every leaf of the state a new value.
  void renew(State& state, int rank);

 private:
  Node value(const std::string& path, const Node& present);

  // Path, shape, dtype, term, the rank if it matters, and the content to oppose.
  using Request = std::tuple<std::string, Shape, const DType*, int, int, ContentPtr>;

  History& history_;
  uint64_t state_;
  int step_;
  std::map<Request, ContentPtr> made_;
};

}  // namespace harness
