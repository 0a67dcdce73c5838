// Matches a source state with templates, by the rules in docs/contract.md. A template is the state
// that a receiver already holds, which says what it wants and in which layout.
#pragma once

#include <unordered_set>

#include "model/effect.h"
#include "model/state.h"

namespace harness {

struct MatchOptions {
  bool strict = true;  // If false, a key that only one side has is not an error.
  bool cast = false;   // If true, values are converted to the template's dtypes.
  std::string device;  // Where meta tensors are materialised.
  Location where;      // The place to blame for a cast that has no defined result.
};

// Matches one source with one or more templates. The templates' keys count together: a source key
// is unexpected only if no template has it.
//
// Each mismatch is added to `refusals`, after which the results are meaningless. `source` and
// `refusals` must outlive this object.
class Match {
 public:
  Match(const State& source, MatchOptions options, Refusals& refusals)
      : source_(source), options_(std::move(options)), refusals_(refusals) {}

  // Returns the template, filled with the source's values.
  State fill(State target);

  // Returns the source, with its tensors sharded as the template's are.
  State shaped_like(State target);

  // Adds a refusal if a strict match left a source key unused. Call this after the last template.
  void refuse_unexpected_keys();

  const State& source() const { return source_; }

  // Whether some template has had a counterpart for this node of the source.
  bool has_claimed(const Node& node) const { return claimed_.contains(&node); }

 private:
  // A leaf of the source, and the template's leaf at the same path.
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
  std::unordered_set<const Node*> claimed_;  // The source nodes that some template has matched.
};

}  // namespace harness
