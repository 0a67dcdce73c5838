#include "model/history.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/generator.h"

namespace harness {
namespace {

// The most earlier contents that a new content is made to differ from, not counting generations of
// its own path. Each may itself be built on earlier ones, so without a bound the work could double
// at every step.
constexpr size_t kMostAvoided = 4;

// Returns another value of the same type, chosen by `hash`. None is the only value of its type, so
// it becomes a marker string.
Node vary(const Node& present, uint64_t hash) {
  using Kind = Node::Kind;
  hash = mix(hash, show(present));
  const auto number = static_cast<int64_t>(hash % 1'000'000) + 1;
  const Node marker{.kind = Kind::text, .text = fmt::format("<blank {}>", number)};
  Node varied = present;
  if (present.kind == Kind::boolean) varied.integer = 1 - present.integer;
  if (present.kind == Kind::integer) varied.integer = -number;
  if (present.kind == Kind::real) varied.real = -static_cast<double>(number) / 4;
  if (present.kind == Kind::text || present.kind == Kind::bytes) varied.text = marker.text;
  if (present.kind == Kind::none) varied = marker;
  for (Node& item : varied.items) item = vary(item, ++hash);
  if (present.is_sequence() && present.items.empty()) varied.items.push_back(marker);
  return varied;
}

}  // namespace

void History::record(const State& state, const Origin& origin) {
  for_each_leaf(state.tree, [&](const std::string& path, const Node& leaf) {
    PathHistory& past = paths_[path];
    if (!leaf.is_tensor()) {
      const auto is_same = [&](const auto& entry) { return same(entry.first, leaf); };
      if (std::ranges::none_of(past.values, is_same)) past.values.emplace_back(leaf, origin);
    } else if (const ContentPtr& content = state.tensor(leaf).content) {
      const auto is_same = [&](const auto& entry) { return entry.first == content; };
      if (std::ranges::none_of(past.contents, is_same)) past.contents.emplace_back(content, origin);
    }
  });
}

FreshValues::FreshValues(History& history, const std::string& state, int step)
    : history_(history), state_(mix(history.seed_, state)), step_(step) {}

ContentPtr FreshValues::content(const std::string& path, const Tensor& tensor, int rank) {
  if (tensor.is_meta()) return nullptr;
  const bool is_bool = tensor.dtype->encoding == DType::Encoding::boolean;
  const auto comparable = [&](const ContentPtr& other) {
    return other && other->dtype == tensor.dtype && other->shape == tensor.shape;
  };
  const ContentPtr negated = is_bool && comparable(tensor.content) ? tensor.content : nullptr;
  const int term = tensor.sharding.terms > 1 ? tensor.sharding.term : -1;
  ContentPtr& made =
      made_[{path, tensor.shape, tensor.dtype, term, tensor.differs ? rank : -1, negated}];
  if (made) return made;

  PathHistory& past = history_.paths_[path];
  const Stream stream{mix(history_.seed_ + term, path), state_, past.generations[term]++,
                      history_.has_moderate_values_};
  if (term >= 0) {
    made = generated_term(tensor.shape, tensor.dtype, stream, tensor.sharding.terms);
    return made;
  }
  std::vector<ContentPtr> avoided;
  if (negated) avoided.push_back(negated);
  for (const auto& [other, origin] : past.contents) {
    if (!is_bool && avoided.size() < kMostAvoided && comparable(other) &&
        !is_generation_of(*other, stream.path)) {
      avoided.push_back(other);
    }
  }
  made = generated_content(tensor.shape, tensor.dtype, stream, std::move(avoided));
  return made;
}

Node FreshValues::value(const std::string& path, const Node& present) {
  // The attempts are limited because a bool soon has no unused value left.
  constexpr int kAttempts = 8;
  const auto& past = history_.paths_[path].values;
  Node varied;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    varied = vary(present, mix(mix(state_ + step_) + attempt, path));
    const auto is_same = [&](const auto& entry) { return same(entry.first, varied); };
    if (std::ranges::none_of(past, is_same)) break;
  }
  return varied;
}

void FreshValues::renew(State& state, int rank) {
  std::vector<bool> renewed(state.tensors.size());
  for_each_leaf(state.tree, [&](const std::string& path, Node& leaf) {
    if (!leaf.is_tensor()) {
      leaf = value(path, leaf);
    } else if (!renewed[leaf.integer]) {
      renewed[leaf.integer] = true;
      state.tensor(leaf).content = content(path, state.tensor(leaf), rank);
    }
  });
}

}  // namespace harness
