#include "model/declare.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "model/buffers.h"
#include "model/number.h"
#include "scenario/limits.h"
#include "values/path_index.h"
#include "values/text.h"

namespace harness {
namespace {

void flatten_numbers(const Node& node, Location where, std::vector<Number>& numbers) {
  if (node.kind == Node::Kind::list) {
    for (const Node& item : node.items) flatten_numbers(item, where, numbers);
  } else if (node.kind == Node::Kind::real) {
    numbers.push_back({node.real});
  } else if (node.kind == Node::Kind::integer || node.kind == Node::Kind::boolean) {
    numbers.push_back({static_cast<long double>(node.integer), 0, true});
  } else {
    throw ScenarioError(where, "a tensor's element must be a number, not " + show(node),
                        "list the elements in row-major order");
  }
}

// Returns term number `term` of a partial tensor whose terms add up exactly to the value in
// `bytes`. The terms are twice the value, its negation, and then zeros. An element that overflows
// when doubled is left whole in the first term.
std::string literal_term(std::string bytes, const DType& dtype, int term) {
  for (size_t at = 0; at < bytes.size(); at += dtype.size) {
    Number value = decode(dtype, &bytes[at]);
    std::string doubled(dtype.size, '\0');
    const bool splits = encode(dtype, {2 * value.real, 2 * value.imaginary}, doubled.data()) &&
                        decode(dtype, doubled.data()).real == 2 * value.real &&
                        decode(dtype, doubled.data()).imaginary == 2 * value.imaginary &&
                        std::isfinite(value.real + value.imaginary);
    const int factor = term == 0 ? (splits ? 2 : 1) : term == 1 && splits ? -1 : 0;
    value.real = factor == 0 ? 0 : factor * value.real;
    value.imaginary = factor == 0 ? 0 : factor * value.imaginary;
    encode(dtype, value, &bytes[at]);
  }
  return bytes;
}

// Expands a declaration into the state of one rank at a time.
class Expander {
 public:
  Expander(const Topology& topology, const std::string& device, FreshValues& fresh)
      : topology_(topology), device_(device), fresh_(fresh) {}

  State state_of(const Declaration& root, int rank) {
    rank_ = rank;
    state_ = {};
    ties_.clear();
    state_.tree = expand(root, "");
    if (!state_.tree.is_dict()) {
      throw ScenarioError(root.where, "a state must be a dict",
                          "put this value under a key, as in [state.NAME] weight = ...");
    }
    resolve_ties(state_.tree, PathIndex(state_.tree));
    lay_out(state_);
    return std::move(state_);
  }

 private:
  struct Tie {
    const Declaration* declaration;
    const Node* target = nullptr;  // Where its chain of ties ends, once that has been followed.
  };

  Node expand(const Declaration& declaration, const std::string& path) {
    using Kind = Declaration::Kind;
    Node node = declaration.node;
    switch (declaration.kind) {
      case Kind::value:
        break;
      case Kind::container:
        for (size_t i = 0; i < declaration.items.size(); ++i) {
          node.items.push_back(expand(declaration.items[i], join_path(path, node.key(i))));
        }
        break;
      case Kind::repeat:
        node.kind = Node::Kind::list;
        for (int64_t i = 0; i < declaration.count; ++i) {
          node.items.push_back(expand(declaration.items[0], join_path(path, i)));
        }
        break;
      case Kind::per_rank:
        return expand(own_item(declaration), path);
      case Kind::tensor:
        state_.tensors.push_back(make_tensor(*declaration.tensor, path));
        return Node::tensor(state_.tensors.size() - 1);
      case Kind::tied:
        ties_.push_back({&declaration});
        return {.kind = Node::Kind::other, .integer = std::ssize(ties_) - 1};
    }
    return node;
  }

  const Declaration& own_item(const Declaration& per_rank) const {
    if (per_rank.items.size() != topology_.members.size()) {
      throw ScenarioError(
          per_rank.where,
          fmt::format("per_rank has {} for {}", plural(per_rank.items.size(), "item"),
                      plural(topology_.members.size(), "member")),
          "give one item for each member");
    }
    return per_rank.items[topology_.position(rank_)];
  }

  Tensor make_tensor(const DeclaredTensor& declared, const std::string& path) {
    Tensor tensor{.shape = declared.shape,
                  .dtype = declared.dtype,
                  .device = declared.device.value_or(device_),
                  .sharding = shard(declared.shape, declared.layout, topology_, rank_),
                  .differs = declared.differs,
                  .memory = declared.memory,
                  .within = declared.within,
                  .requires_grad = declared.requires_grad};
    check_summable(tensor, declared.layout.where);
    if (tensor.is_meta()) return tensor;
    tensor.pending = declared.pending;
    if (!declared.values) {
      tensor.content = fresh_.content(path, tensor, rank_);
      return tensor;
    }
    ContentPtr& content = literals_[{&declared, tensor.sharding.term}];
    if (!content) {
      std::string bytes =
          literal_bytes(*declared.values, tensor.shape, *tensor.dtype, declared.values_where);
      if (tensor.sharding.terms > 1) {
        bytes = literal_term(std::move(bytes), *tensor.dtype, tensor.sharding.term);
      }
      content = literal_content(tensor.shape, tensor.dtype, std::move(bytes));
    }
    tensor.content = content;
    return tensor;
  }

  // Replaces each tie with the tensor that it names. expand() leaves a tie as a node of kind
  // `other` that holds its position in `ties_`, because the tensor may be declared later.
  void resolve_ties(Node& node, const PathIndex& index) {
    for (Node& item : node.items) resolve_ties(item, index);
    if (node.kind != Node::Kind::other) return;
    const Declaration& tie = *ties_[node.integer].declaration;
    std::vector<Tie*> chain;
    const Node* target = &node;
    while (target && target->kind == Node::Kind::other && chain.size() <= ties_.size()) {
      Tie& link = *chain.emplace_back(&ties_[target->integer]);
      target = link.target ? link.target : index.find(link.declaration->tied_path);
    }
    for (Tie* link : chain) link->target = target;
    if (target == nullptr || !target->is_tensor()) {
      std::vector<std::string> paths;
      for_each_leaf(state_.tree, [&](const std::string& path, const Node& leaf) {
        if (leaf.is_tensor()) paths.push_back(path);
      });
      throw ScenarioError(
          tie.where, "there is no tensor to tie to at " + quote(tie.tied_path),
          paths.empty() ? "declare one in this state" : suggest(tie.tied_path, paths));
    }
    node = Node::tensor(target->integer);
  }

  const Topology& topology_;
  const std::string& device_;
  FreshValues& fresh_;
  // The contents made from given values, by tensor and term, so that the ranks share them.
  std::map<std::pair<const DeclaredTensor*, int>, ContentPtr> literals_;
  int rank_ = 0;
  State state_;
  std::vector<Tie> ties_;
};

}  // namespace

std::vector<State> declare(const DeclaredState& declared, const Topology& topology,
                           const std::string& device, FreshValues& fresh) {
  Expander expander(topology, device, fresh);
  std::vector<State> states;
  states.reserve(topology.members.size());
  for (const int rank : topology.members) states.push_back(expander.state_of(declared.root, rank));
  return states;
}

double node_count(const Declaration& declaration) {
  double count = 0;
  for (const Declaration& item : declaration.items) {
    const bool one_of = declaration.kind == Declaration::Kind::per_rank;
    count = one_of ? std::max(count, node_count(item)) : count + node_count(item);
  }
  if (declaration.kind == Declaration::Kind::repeat) {
    count = declaration.count == 0 ? 0 : count * static_cast<double>(declaration.count);
  }
  return count + 1 + static_cast<double>(declaration.node.text.size()) / limits::kTextBytesInNode;
}

std::string literal_bytes(const Node& values, const Shape& shape, const DType& dtype,
                          Location where) {
  std::vector<Number> numbers;
  flatten_numbers(values, where, numbers);
  const int64_t count = numel(shape);
  const bool in_pairs = dtype.parts == 2 && std::ssize(numbers) == 2 * count;
  if (!in_pairs && std::ssize(numbers) != count) {
    throw ScenarioError(
        where,
        fmt::format("{} for a tensor of shape {}", plural(numbers.size(), "value"), show(shape)),
        fmt::format("list all {} elements in row-major order", count));
  }
  std::string bytes(count * dtype.size, '\0');
  for (int64_t i = 0; i < count; ++i) {
    const Number number =
        in_pairs ? Number{numbers[2 * i].real, numbers[2 * i + 1].real} : numbers[i];
    char* element = &bytes[i * dtype.size];
    const bool rounds = dtype.exponent_bits > 0;
    if (!encode(dtype, number, element) ||
        (!rounds && decode(dtype, element).real != number.real)) {
      throw ScenarioError(where,
                          fmt::format("{} cannot hold element {}, {}", dtype.name, i, number.real),
                          "change the value or the dtype");
    }
  }
  return bytes;
}

void check_summable(const Tensor& tensor, Location where) {
  if (tensor.sharding.terms > 1 && !tensor.dtype->adds()) {
    throw ScenarioError(where, fmt::format("a {} tensor cannot be partial", tensor.dtype->name),
                        "PyTorch has no sum of that dtype; use another dtype or layout");
  }
}

}  // namespace harness
