#include "model/expectations.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/declare.h"
#include "model/equality.h"
#include "model/number.h"
#include "values/path_index.h"
#include "values/text.h"

namespace harness {
namespace {

// One rank's result of the step.
struct Result {
  int rank;
  const State* state;
  bool received;  // False for a broadcast's source that keeps its own state.
  PathIndex paths{state->tree};
};

[[noreturn]] void contradiction(Location where, const std::string& cause) {
  throw ScenarioError(where, cause, "a correct subject would fail this: correct the expectation");
}

// Whether `written` is a way to write `actual` in TOML. A list may stand for a tuple, and an
// integer for a whole float.
bool reads_as(const Node& written, const Node& actual) {
  if (written.kind == Node::Kind::integer && actual.kind == Node::Kind::real) {
    return static_cast<double>(written.integer) == actual.real;
  }
  if (written.kind == Node::Kind::list && actual.is_sequence()) {
    return std::ranges::equal(written.items, actual.items, reads_as);
  }
  return same(written, actual);
}

const Node& node_at(const Result& result, const Name& path) {
  if (const Node* node = result.paths.find(path.value)) return *node;
  std::vector<std::string> paths;
  for_each_leaf(result.state->tree, [&](const std::string& leaf_path, const Node& /*leaf*/) {
    paths.push_back(leaf_path);
  });
  throw ScenarioError(
      path.where, fmt::format("the result on rank {} has no {}", result.rank, quote(path.value)),
      paths.empty() ? "it is empty there" : suggest(path.value, paths));
}

// Returns the tensor's value. For a partial tensor, that is the sum of this rank's term and the
// matching terms in `results`, or null if one of them is missing.
ContentPtr whole_value(const std::vector<Result>& results, const Name& path, const Tensor& tensor) {
  if (tensor.sharding.terms == 1) return tensor.content;
  std::vector<ContentPtr> terms(tensor.sharding.terms);
  for (const Result& result : results) {
    const Node& node = node_at(result, path);
    if (!node.is_tensor()) continue;
    const Tensor& other = result.state->tensor(node);
    if (other.sharding.terms == tensor.sharding.terms && other.shape == tensor.shape &&
        other.dtype == tensor.dtype && other.sharding.replica == tensor.sharding.replica &&
        other.sharding.regions == tensor.sharding.regions) {
      terms[other.sharding.term] = other.content;
    }
  }
  return std::ranges::count(terms, nullptr) > 0 ? nullptr : sum_content(std::move(terms));
}

void check_value(const Model& model, const std::vector<Result>& results, const Name& path,
                 const Node& written) {
  for (const Result& result : results) {
    const Node& node = node_at(result, path);
    if (!node.is_tensor()) {
      if (reads_as(written, node)) continue;
      contradiction(path.where, fmt::format("{} is {} on rank {}, not {}", path.value, show(node),
                                            result.rank, show(written)));
    }
    const Tensor& tensor = result.state->tensor(node);
    const ContentPtr content = whole_value(results, path, tensor);
    if (!content) {
      contradiction(path.where, fmt::format("{} has no value on rank {}", path.value, result.rank));
    }
    if (model.trained().reads_unknown_value([&] { content->bytes(0, numel(tensor.shape)); })) {
      throw ScenarioError(path.where,
                          path.value + " comes from training, and the model cannot know its value",
                          "compare whole states with expect.equal_to");
    }
    const std::string bytes = literal_bytes(written, tensor.shape, *tensor.dtype, path.where);
    const int size = tensor.dtype->size;
    for (const Region& region : tensor.sharding.regions) {
      region.for_each_stretch(tensor.shape, 0, region.volume(), [&](int64_t first, int64_t count) {
        for (int64_t i = first; i < first + count; ++i) {
          const std::string element = content->bytes(i, 1);
          if (bytes.compare(i * size, size, element) == 0) continue;
          contradiction(path.where,
                        fmt::format("element {} of {} is {} on rank {}, not {}", i, path.value,
                                    show_element(*tensor.dtype, element.data()), result.rank,
                                    show_element(*tensor.dtype, &bytes[i * size])));
        }
      });
    }
  }
}

void check_local_shapes(const Topology& topology, const std::vector<Result>& results,
                        const Name& path, const std::vector<Shape>& shapes) {
  const bool by_member = shapes.size() == topology.members.size();
  if (!by_member && shapes.size() != results.size()) {
    throw ScenarioError(path.where,
                        fmt::format("{} for {}", plural(shapes.size(), "shape"),
                                    plural(topology.members.size(), "member")),
                        "give one shape for each member");
  }
  for (size_t i = 0; i < results.size(); ++i) {
    const Result& result = results[i];
    const Node& node = node_at(result, path);
    if (!node.is_tensor()) contradiction(path.where, path.value + " is not a tensor");
    const std::vector<Region>& regions = result.state->tensor(node).sharding.regions;
    const Shape& written = shapes[by_member ? topology.position(result.rank) : i];
    if (regions.empty() && numel(written) == 0) continue;
    if (regions.size() != 1 || regions[0].local_shape() != written) {
      contradiction(path.where, fmt::format("{} has {} on rank {}, not shape {}", path.value,
                                            regions.size() == 1
                                                ? "local shape " + show(regions[0].local_shape())
                                                : plural(regions.size(), "shard"),
                                            result.rank, show(written)));
    }
  }
}

void check_device(const std::vector<Result>& results, const Name& device) {
  bool any = false;
  for (const Result& result : results) {
    if (!result.received) continue;
    for_each_leaf(result.state->tree, [&](const std::string& path, const Node& leaf) {
      if (!leaf.is_tensor()) return;
      any = true;
      const std::string& actual = result.state->tensor(leaf).device;
      if (actual == device.value || actual.starts_with(device.value + ":")) return;
      contradiction(device.where, fmt::format("{} is on {} on rank {}, not on {}", path, actual,
                                              result.rank, device.value));
    });
  }
  if (!any && results.size() > 1) contradiction(device.where, "no rank receives a tensor");
}

void check_disjoint(const Model& model, const Step& step, const std::vector<Result>& results) {
  const Name& other = *step.expect.disjoint_from;
  bool any = false;
  for (const Result& result : results) {
    if (!result.received) continue;
    const State& state = model.readable(result.rank, other);
    const bool views = std::holds_alternative<op::Local>(step.operation);
    if (&state == result.state || (views && state.alias_group == result.state->alias_group)) {
      contradiction(other.where, "the result may share memory with " + quote(other.value));
    }
    any = any || std::ranges::any_of(result.state->tensors,
                                     [&](const Tensor& t) { return is_received(step, t); });
  }
  if (!any) contradiction(other.where, "no rank receives a tensor");
}

void check_refusals(const Step& step, const Effect& effect) {
  const Expect& expect = step.expect;
  bool any_call = false;
  bool any_refusal = false;
  for (const RankEffect& rank : effect.ranks) {
    for (const Invocation& invocation : rank.calls) {
      const std::optional<Refusal>& refusal = invocation.refusal;
      any_call = true;
      if (!refusal) continue;
      any_refusal = true;
      const std::string kind = name(refusal->kind);
      if (!expect.error) {
        const bool may_keep = kind == "replica_mismatch" && step.op_name() == "save";
        throw ScenarioError(
            step.where, fmt::format("this {} must be refused: {}", step.op_name(), refusal->reason),
            fmt::format("if that is the test, add expect.error = \"{}\"{}", kind,
                        may_keep ? "; if each rank has its own, list it in keep_per_rank" : ""));
      }
      if (expect.error->value != refusal->kind) {
        contradiction(expect.error->where, fmt::format("the error here is {}, not {}: {}", kind,
                                                       name(expect.error->value), refusal->reason));
      }
    }
  }
  if (expect.error && !any_refusal) {
    contradiction(expect.error->where, "nothing makes this " + step.op_name() + " fail");
  }
  if (!any_call &&
      (expect.may_refuse || expect.max_extra_memory || expect.max_extra_device_memory)) {
    throw ScenarioError(expect.where, "a " + step.op_name() + " step makes no call to the subject",
                        "move the expectation to the step under test");
  }
}

void check_limits(const Model& model, const Expect& expect, const char* key,
                  const std::optional<std::vector<int64_t>>& limits) {
  const size_t members = model.topology().members.size();
  if (!limits || limits->size() == 1 || limits->size() == members) return;
  throw ScenarioError(expect.where,
                      fmt::format("{} has {} for {}", key, plural(limits->size(), "limit"),
                                  plural(members, "member")),
                      "give one limit, or one for each member");
}

}  // namespace

bool is_received(const Step& step, const Tensor& tensor) {
  return tensor.assembled || !std::holds_alternative<op::Gather>(step.operation);
}

void check_expectations(const Model& model, const Step& step, const Effect& effect) {
  check_refusals(step, effect);
  const Expect& expect = step.expect;
  check_limits(model, expect, "max_extra_memory", expect.max_extra_memory);
  check_limits(model, expect, "max_extra_device_memory", expect.max_extra_device_memory);
  if (expect.values.empty() && expect.local_shapes.empty() && !expect.device &&
      !expect.disjoint_from && !expect.equal_to) {
    return;
  }
  std::vector<Result> results;
  for (const int rank : model.topology().members) {
    if (effect.ranks[rank].gets_result && model.find(rank, effect.state) != nullptr) {
      results.push_back({rank, &model.readable(rank, {effect.state, expect.where}),
                         !effect.ranks[rank].result_aliases});
    }
  }
  if (results.empty()) {
    throw ScenarioError(expect.where, "this " + step.op_name() + " step has no result to check",
                        "move the expectation to a step that has one");
  }
  for (const auto& [path, value] : expect.values) check_value(model, results, path, value);
  for (const auto& [path, shapes] : expect.local_shapes) {
    check_local_shapes(model.topology(), results, path, shapes);
  }
  if (expect.device) check_device(results, *expect.device);
  if (expect.disjoint_from) check_disjoint(model, step, results);
  if (!expect.equal_to) return;
  for (const auto& [path, text] : differences_from_equal(model, effect.state)) {
    contradiction(expect.equal_to->where, fmt::format("the result is not equal to {}: {}: {}",
                                                      quote(expect.equal_to->value), path, text));
  }
}

}  // namespace harness
