#include "model/equality.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/merge_states.h"
#include "model/number.h"
#include "values/text.h"

namespace harness {
namespace {

std::string describe(const Tensor& tensor) {
  return fmt::format("a {} tensor of shape {}", tensor.dtype->name, show(tensor.shape));
}

std::optional<std::string> first_difference(const Content& expected, const Content& found) {
  constexpr int64_t kElementsAtOnce = 1 << 16;
  const int size = expected.dtype->size;
  const int64_t total = numel(expected.shape);
  for (int64_t first = 0; first < total; first += kElementsAtOnce) {
    const int64_t count = std::min(kElementsAtOnce, total - first);
    const std::string left = expected.bytes(first, count);
    const std::string right = found.bytes(first, count);
    const int64_t at = (std::ranges::mismatch(left, right).in1 - left.begin()) / size;
    if (at == count) continue;
    return fmt::format(
        "{}expected {}, found {}",
        expected.shape.empty() ? "" : "at " + show(unravel(first + at, expected.shape)) + " ",
        show_element(*expected.dtype, &left[at * size]),
        show_element(*expected.dtype, &right[at * size]));
  }
  return std::nullopt;
}

struct Comparison {
  const State& expected;
  const State& found;
  const TrainedValues* trained;
  std::vector<Difference> result;

  void tensors(const Tensor& left, const Tensor& right, const std::string& path) {
    if (left.shape != right.shape || left.dtype != right.dtype) {
      result.push_back(
          {path, fmt::format("expected {}, found {}", describe(left), describe(right))});
      return;
    }
    if (left.content == right.content) return;
    std::optional<std::string> text;
    const auto compare = [&] { text = first_difference(*left.content, *right.content); };
    if (trained == nullptr) compare();
    if (trained != nullptr && trained->reads_unknown_value(compare)) return;
    if (text && as_trained(left.content) != nullptr && as_trained(right.content) != nullptr) {
      *text += "; the scenario trains the two differently";
    }
    if (text) result.push_back({path, *text});
  }

  void items(const Node& left, const Node& right, const std::string& path) {
    const ItemIndex in_left(left);
    const ItemIndex in_right(right);
    for (size_t i = 0; i < left.items.size(); ++i) {
      if (const auto position = in_right.find(left.key(i))) {
        nodes(left.items[i], right.items[*position], join_path(path, left.key(i)));
      } else {
        result.push_back({join_path(path, left.key(i)), "expected this key, found none"});
      }
    }
    for (size_t i = 0; i < right.items.size(); ++i) {
      if (!in_left.find(right.key(i)))
        result.push_back({join_path(path, right.key(i)), "expected no such key"});
    }
  }

  void nodes(const Node& left, const Node& right, const std::string& path) {
    if (left.is_tensor() && right.is_tensor()) {
      tensors(expected.tensor(left), found.tensor(right), path);
    } else if (left.is_container() && left.kind == right.kind) {
      items(left, right, path);
    } else if (!same(left, right)) {
      result.push_back({path, fmt::format("expected {}, found {}", show(left), show(right))});
    }
  }
};

bool has_one_value(const RankStates& states) {
  Refusals refusals;
  merge_states(states, std::nullopt, refusals);
  return !refusals;
}

// Returns the state as one whole or, `by_rank`, with each rank's own leaves beside whole tensors.
SavedStates comparable(const RankStates& states, bool by_rank, const std::string& name,
                       Location where) {
  const auto is_empty = [](const auto& held) { return held.second->tree.items.empty(); };
  PathPatterns own_leaves;
  if (by_rank && !std::ranges::all_of(states, is_empty)) own_leaves.push_back({"*", where});
  Refusals refusals;
  SavedStates merged = split_and_merge(states, own_leaves, std::nullopt, refusals);
  if (refusals) {
    throw ScenarioError(where,
                        quote(name) + " has no one value to compare: " + refusals.first()->reason,
                        "compare states whose replicas agree, or that as many ranks hold");
  }
  return merged;
}

}  // namespace

std::vector<Difference> differences(const State& expected, const State& found,
                                    const TrainedValues* trained) {
  Comparison comparison{expected, found, trained};
  comparison.nodes(expected.tree, found.tree, "");
  return std::move(comparison.result);
}

std::vector<Difference> differences_from_equal(const Model& model, const std::string& result) {
  const Name& other = model.step().expect.equal_to.value();
  const RankStates* former = model.before_restart(other.value);
  const bool is_result = other.value == result;
  if (is_result && former == nullptr) {
    throw ScenarioError(other.where, "this compares " + quote(result) + " with itself",
                        "name another state");
  }
  const bool is_former = former != nullptr && (is_result || !model.exists(other.value));
  const RankStates wanted = is_former ? *former : model.states_named(other);
  const RankStates held = model.states_named({result, other.where});
  const bool by_rank =
      wanted.size() == held.size() && !(has_one_value(wanted) && has_one_value(held));
  const SavedStates expected = comparable(wanted, by_rank, other.value, other.where);
  const SavedStates found = comparable(held, by_rank, result, other.where);
  for (size_t position = 0; position < (by_rank ? held.size() : 1); ++position) {
    std::vector<Difference> all =
        differences(expected.as_found_by(position), found.as_found_by(position), &model.trained());
    for (Difference& each : all) {
      if (by_rank) each.text += fmt::format(" on rank {}", held[position].first);
    }
    if (!all.empty()) return all;
  }
  return {};
}

}  // namespace harness
