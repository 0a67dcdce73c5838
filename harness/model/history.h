// Remembers every value that each path has held, in any state and on any rank. New values are
// chosen to differ from these, and the checker looks a wrong value up among them to say where it
// came from.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "model/state.h"

namespace harness {

// Where a value first appeared. Step 0 is the declaration.
struct Origin {
  std::string state;
  int step = 0;
  int rank = 0;
};

// The distinct values that one path has held: `contents` as a tensor, `values` as any other leaf.
struct PathHistory {
  std::vector<std::pair<ContentPtr, Origin>> contents;
  std::vector<std::pair<Node, Origin>> values;

  // How many generations (generator.h) have been used, by term of a partial tensor. The key -1 is
  // for tensors that are not partial.
  std::map<int, uint64_t> generations;
};

class History {
 public:
  // `has_moderate_values` sets Stream::is_moderate for every generated tensor.
  History(uint64_t seed, bool has_moderate_values)
      : seed_(seed), has_moderate_values_(has_moderate_values) {}

  // Adds those of the state's leaves that their paths have not held before.
  void record(const State& state, const Origin& origin);

  uint64_t seed() const { return seed_; }
  const std::map<std::string, PathHistory>& paths() const { return paths_; }

 private:
  friend class FreshValues;

  uint64_t seed_;
  bool has_moderate_values_;
  std::map<std::string, PathHistory> paths_;
};

// Makes new values for one state in one step, on all ranks. Every rank gets the same value for the
// same leaf, unless the tensor is declared with `differs`.
//
// The values depend on the history, so record nothing in it until every rank has had its values.
// The history must outlive this object.
class FreshValues {
 public:
  FreshValues(History& history, const std::string& state, int step);

  // Returns new values for a tensor whose other fields are set, or null for a meta tensor. A bool
  // tensor gets the negation of its present content.
  ContentPtr content(const std::string& path, const Tensor& tensor, int rank);

  // Gives every leaf of the state a new value.
  void renew(State& state, int rank);

 private:
  Node value(const std::string& path, const Node& present);

  // What decides whether two calls of content() get the same result: the path, shape, dtype and
  // term, the rank if the tensor differs by rank, and the bool content to negate.
  using Request = std::tuple<std::string, Shape, const DType*, int, int, ContentPtr>;

  History& history_;
  uint64_t state_;
  int step_;
  std::map<Request, ContentPtr> made_;
};

}  // namespace harness
