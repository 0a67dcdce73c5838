// Matching a source with templates, and filling them.
#pragma once

#include <unordered_set>

#include "model/effect.h"
#include "model/state.h"

namespace harness {

struct MatchOptions {
  bool strict = true;
  bool cast = false;
  std::string device;  // Where meta tensors are materialised.
  Location where;      // Of the step, for a cast that has no defined result.
};

// One source, and one or more templates whose keys count together. Results are meaningless after a
// refusal.
class Match {
 public:
  Match(const State& source, MatchOptions options, Refusals& refusals)
      : source_(source), options_(std::move(options)), refusals_(refusals) {}

  // The template with the source's values.
  State fill(State target);

  // The source, with its tensors cut as the template's are.
  State shaped_like(State target);

  // Call after the last template.
  void refuse_unexpected_keys();

 private:
  struct Pair {
    std::string path;
    const Node* source;
    Node* target;
  };

  void pair_up(const Node& source, Node& target, const std::string& path, std::vector<Pair>& pairs);
  std::vector<Pair> fitting_pairs(State& target);
  bool fits(const std::string& path, const Tensor& source, const Tensor& target);
  ContentPtr content_for(const std::string& path, const Tensor& source, const Tensor& target) const;
  void refuse_unclaimed(const Node& node, const std::string& path);

  const State& source_;
  MatchOptions options_;
  Refusals& refusals_;
  std::unordered_set<const Node*> claimed_;
};

}  // namespace harness
