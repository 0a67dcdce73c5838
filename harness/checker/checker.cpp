#include "checker/checker.h"

#include <fmt/format.h>

#include <algorithm>

#include "checker/byte_check.h"
#include "checker/value_origin.h"
#include "model/expectations.h"
#include "values/text.h"

namespace harness {
namespace {

// Explaining a wrong value takes a search, so only this many findings get an explanation.
constexpr size_t kMostExplained = 12;

std::string show_boxes(const std::vector<Box>& boxes) {
  std::vector<std::string> parts;
  parts.reserve(boxes.size());
  for (const Box& box : boxes) parts.push_back(show(box.size) + " at " + show(box.offset));
  return parts.empty() ? "no data" : shorten(join(parts, " and "), 200);
}

std::string contrast(std::string_view what, std::string_view expected, std::string_view found) {
  return fmt::format("expected {}{}, found {}", what, expected, found);
}

// Compares one reported state with the model's. Appends the differences to `findings`, and the
// tensors whose memory can be checked to `placed`.
class StateCheck {
 public:
  StateCheck(const ValueLocation& location, const Report& report, const std::string& own_gpu,
             std::vector<Finding>& findings, std::vector<PlacedTensor>& placed)
      : location_(location),
        report_(report),
        seen_(report.states.at(location.name)),
        own_gpu_(own_gpu),
        findings_(findings),
        placed_(placed) {}

  void run() {
    compare(location_.state.tree, seen_.tree, "");
    for (auto& [path, text] : check_margins(location_.state, seen_, report_)) {
      add(path, std::move(text));
    }
  }

 private:
  void add(const std::string& path, std::string text) {
    findings_.push_back({location_.name, path, std::move(text)});
  }

  bool explains() const { return findings_.size() < kMostExplained; }

  void compare(const Node& expected, const Node& found, const std::string& path) {
    if (expected.is_tensor() && found.is_tensor()) {
      compare_tensor(location_.state.tensor(expected), seen_.tensors.at(found.integer), path);
    } else if (expected.is_container() && expected.kind == found.kind) {
      compare_items(expected, found, path);
    } else if (!same(expected, found)) {
      const bool other_type = expected.kind != found.kind && !found.is_tensor();
      add(path, contrast("", show(expected), show(found)) +
                    (other_type ? ", of type " + type_name(found) : "") +
                    (explains() ? explain_value(location_, path, found) : ""));
    }
  }

  void compare_items(const Node& expected, const Node& found, const std::string& path) {
    const ItemIndex index(found);
    std::vector<bool> matched(found.items.size());
    for (size_t i = 0; i < expected.items.size(); ++i) {
      const Key key = expected.key(i);
      if (const auto position = index.find(key)) {
        matched[*position] = true;
        compare(expected.items[i], found.items[*position], join_path(path, key));
      } else {
        add(join_path(path, key),
            fmt::format("expected {}, found no key {}", show(expected.items[i]), show(key)));
      }
    }
    for (size_t i = 0; i < found.items.size(); ++i) {
      if (matched[i]) continue;
      add(join_path(path, found.key(i)),
          fmt::format("expected no key {}, found {}", show(found.key(i)), show(found.items[i])));
    }
  }

  std::optional<std::string> describe_difference(const Tensor& tensor,
                                                 const ReportedTensor& found) const {
    const Sharding& sharding = tensor.sharding;
    const auto form = [](bool sharded) { return sharded ? "a sharded tensor" : "a plain tensor"; };
    if (sharding.is_sharded() != found.sharded) {
      return contrast("", form(sharding.is_sharded()), form(found.sharded));
    }
    if (tensor.shape != found.shape) {
      return contrast("shape ", show(tensor.shape), show(found.shape)) +
             explain_oversize(tensor, found, report_);
    }
    if (tensor.dtype->name != found.dtype) {
      return contrast("dtype ", tensor.dtype->name, found.dtype);
    }
    const std::string& device = tensor.device == "cuda" ? own_gpu_ : tensor.device;
    if (found.device ? *found.device != device : !found.locals.empty()) {
      return contrast("device ", device, found.device.value_or("none")) +
             (found.device == "meta" ? " (never materialised)" : "");
    }
    if (tensor.requires_grad && found.parameter == false) {
      return "expected a Parameter, found a plain tensor, which no optimizer would train";
    }
    if (tensor.requires_grad && *tensor.requires_grad != found.requires_grad) {
      return found.requires_grad ? "expected it frozen, found that it requires a gradient"
                                 : "expected it to require a gradient, found it frozen";
    }
    if (found.pending) return "expected finished data, found a tensor still awaiting a collective";
    if (found.placements && found.submesh != sharding.submesh) {
      const Topology& topology = location_.model.topology();
      const MeshOfRanks own{topology.members, topology.mesh};
      return contrast("it on the mesh ", show(sharding.submesh.value_or(own)),
                      "a DTensor on the mesh " + show(found.submesh.value_or(own)));
    }
    if (found.placements && *found.placements != sharding.placements) {
      return contrast("layout ",
                      sharding.placements.empty() ? "by boxes" : show(sharding.placements),
                      show(*found.placements));
    }
    if (!found.placements && found.terms != sharding.terms) {
      return contrast("a sum of ", plural(sharding.terms, "term"), plural(found.terms, "term"));
    }
    return std::nullopt;
  }

  // Pairs each region that has data with the reported local tensor that holds it. Returns a
  // description if the two do not correspond.
  std::optional<std::string> pair_locals(const Tensor& tensor, const ReportedTensor& found,
                                         std::vector<LocalPair>& pairs) const {
    const std::vector<Region>& regions = tensor.sharding.regions;
    if (!found.sharded || found.placements) {
      if (found.locals.size() != 1) return contrast("", "one local tensor", "none or several");
      pairs.push_back({&regions.at(0), &found.locals[0]});
    } else {
      std::vector<Box> wanted;
      std::vector<Box> held;
      for (const ReportedLocal& local : found.locals) {
        if (!local.boxes || (local.boxes->empty() && numel(local.shape) > 0)) {
          return "found a shard of shape " + show(local.shape) + " that has no place in the tensor";
        }
        held.insert(held.end(), local.boxes->begin(), local.boxes->end());
      }
      bool all_found = true;
      for (const Region& region : regions) {
        const std::vector<Box> boxes = region.boxes();
        if (boxes.empty()) continue;
        wanted.insert(wanted.end(), boxes.begin(), boxes.end());
        const auto local = std::ranges::find_if(found.locals, [&](const ReportedLocal& candidate) {
          return *candidate.boxes == boxes;
        });
        all_found = all_found && local != found.locals.end();
        if (all_found) pairs.push_back({&region, &*local});
      }
      if (!all_found || held.size() != wanted.size()) {
        return contrast("", show_boxes(wanted), show_boxes(held));
      }
    }
    for (const auto& [region, local] : pairs) {
      if (region->local_shape() != local->shape) {
        return contrast("local shape ", show(region->local_shape()), show(local->shape));
      }
    }
    return std::nullopt;
  }

  void compare_tensor(const Tensor& tensor, const ReportedTensor& found, const std::string& path) {
    std::vector<LocalPair> pairs;
    auto difference = describe_difference(tensor, found);
    if (!difference) difference = pair_locals(tensor, found, pairs);
    if (difference) {
      add(path, *difference);
      return;
    }
    if (tensor.is_meta()) return;
    placed_.push_back({location_.name, path, &location_.state, &tensor, pairs});
    for (const LocalPair& pair : pairs) {
      if (auto text = check_bytes(location_, path, tensor, pair, report_, explains())) {
        add(path, std::move(*text));
        return;
      }
    }
  }

  const ValueLocation& location_;
  const Report& report_;
  const ReportedState& seen_;
  const std::string& own_gpu_;
  std::vector<Finding>& findings_;
  std::vector<PlacedTensor>& placed_;
};

}  // namespace

std::vector<Finding> Checker::check(const Report& report, const std::string& result,
                                    const Step* step) {
  std::vector<Finding> findings;
  std::vector<PlacedTensor> placed;
  for (const bool is_result : {true, false}) {
    for (const auto& [name, state] : model_.states_of(rank_)) {
      if ((name == result) != is_result || state->retired_by != 0) continue;
      if (!report.states.contains(name)) {
        findings.push_back({name, "", "expected a state, found none"});
        continue;
      }
      const ValueLocation location{model_, rank_, name, *state};
      StateCheck(location, report, own_gpu_, findings, placed).run();
    }
  }
  const auto kept_apart = [&](const PlacedTensor& a, const PlacedTensor& b) {
    return step != nullptr && step->expect.disjoint_from && a.name == result &&
           b.name == step->expect.disjoint_from->value && is_received(*step, *a.tensor);
  };
  memory_.check(placed, kept_apart, findings);
  return findings;
}

}  // namespace harness
