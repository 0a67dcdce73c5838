#include "checkpoint/save_plan.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <memory_resource>
#include <ranges>
#include <string>
#include <unordered_map>
#include <utility>

#include "formats/pickle/repickle.h"
#include "plan/flat_keys.h"

namespace shardproof::detail {
namespace {

// The most that a writer assembles in one round, unless a single record is larger.
constexpr int64_t kAssemblyBytes = 16 << 20;

// Each record adds this to its writer's load, so that many small records are balanced too.
constexpr int64_t kRecordCost = 4 << 10;

// Extra capacity for non-tensor values, so that a few of them do not reallocate the plan.
constexpr size_t kSpareRoom = 256;

class SavePlanner {
 public:
  SavePlanner(const MergedState& merged, bool old_key_rule, ErrorCollector& errors)
      : merged_(merged),
        old_key_rule_(old_key_rule),
        errors_(errors),
        load_(merged.member_specs.size()),
        round_load_(merged.member_specs.size()),
        addresses_(merged.global_tensors.size()),
        first_item_(merged.global_tensors.size(), -1) {}

  SavePlan run() {
    if (!merged_.tree.get_if<TreeSpec::Dict>()) {
      errors_.add(ErrorKind::unsupported, [&] {
        return "a checkpoint holds a dict, but the state is " + summary(merged_.tree);
      });
      return {};
    }
    reserve();
    ExactTree exact{skeleton_of(merged_.tree, {}, {})};
    for (const absl::InlinedVector<TensorAddress, 1>& addresses : addresses_) {
      if (addresses.size() > 1) exact.ties.emplace_back(addresses.begin(), addresses.end());
    }
    plan_.index.exact = std::move(exact);
    return std::move(plan_);
  }

 private:
  // Reserves capacity for the tensors, which are most of a large state.
  void reserve() {
    size_t boxes = 0;
    for (const int id : merged_.distinct) {
      for (const std::vector<HeldBox>& term :
           merged_.global_tensors[id].terms() | std::views::take(1))
        boxes += term.size();
    }
    plan_.records.reserve(boxes + kSpareRoom);
    plan_.index.items.reserve(merged_.global_tensors.size() + kSpareRoom);
    item_named_.reserve(plan_.index.items.capacity());
  }

  bool holds_sharded(const TreeSpec& node) const {
    bool found = false;
    for_each_tensor(node,
                    [&](TensorRef ref) { found |= merged_.global_tensors[ref.id].sharded(); });
    return found;
  }

  // Whether the key rule gives the node's children names of their own.
  bool is_entered(const TreeSpec& node) const {
    if (node.get_if<TreeSpec::Tuple>()) return holds_sharded(node);
    if (node.get_if<TreeSpec::Dict>() && !old_key_rule_) return true;
    bool entered = false;
    for_each_child(node, [&](const Key&, const TreeSpec& child) {
      entered = entered || child.get_if<TensorRef>() || is_entered(child);
    });
    return entered;
  }

  TreeSpec skeleton_of(const TreeSpec& node, const std::string& name, const LinkedPath& path) {
    if (path.key && !is_entered(node)) return add_item(node, name, path);
    const bool is_dict = node.get_if<TreeSpec::Dict>() != nullptr;
    TreeSpec::Dict entries;
    TreeSpec::List items;
    is_dict ? entries.reserve(child_count(node)) : items.reserve(child_count(node));
    for_each_child(node, [&](const Key& key, const TreeSpec& child) {
      planner_path_.push_back(is_dict ? Key(to_text(key)) : key);
      TreeSpec skeleton = skeleton_of(child, flat_key(name, path, key), path.child(key));
      planner_path_.pop_back();
      if (is_dict) {
        entries.emplace_back(key, std::move(skeleton));
      } else {
        items.push_back(std::move(skeleton));
      }
    });
    if (is_dict) return entries;
    if (node.get_if<TreeSpec::List>()) return items;
    return TreeSpec::Tuple(items.begin(), items.end());
  }

  int64_t add_item(const TreeSpec& node, const std::string& name, const LinkedPath& path) {
    const int number = static_cast<int>(plan_.index.items.size());
    if (const auto [other, added] = item_named_.emplace(name, number); !added) {
      const Path& first = plan_.index.items[other->second].path;
      errors_.add(ErrorKind::unsupported, [&] {
        return quoted(first) + " and " + quoted(path) + " both have the flat key '" + name + "'";
      });
    }
    check_storable(node, name);
    Item& item = plan_.index.items.emplace_back();
    item.key = name;
    item.path = planner_path_;
    plan_.first_record.push_back(static_cast<int>(plan_.records.size()));
    if (const auto* ref = node.get_if<TensorRef>()) {
      add_tensor(number, ref->id);
    } else {
      add_object(number, node);
    }
    return number;
  }

  // Refuses what a load could not read back.
  void check_storable(const TreeSpec& node, const std::string& name) {
    const auto refuse = [&](const std::string& reason) {
      errors_.add(ErrorKind::unsupported, [&] { return "'" + name + "': " + reason; });
    };
    if (const auto* ref = node.get_if<TensorRef>()) {
      if (merged_.global_tensors[ref->id].shape().size() > kMaxDimensions) {
        refuse("a tensor of more than 64 dimensions cannot be saved");
      }
    } else if (const auto* opaque = node.get_if<Opaque>()) {
      try {
        PickleWriter trial;
        write_opaque(trial, *opaque, 0);
      } catch (const Error& error) {
        refuse(error.what());
      }
    }
    for_each_child(node, [&](const Key&, const TreeSpec& child) { check_storable(child, name); });
  }

  // Tied items share their records.
  void add_tensor(int number, int id) {
    const GlobalTensor& global = merged_.global_tensors[id];
    Item& item = plan_.index.items[number];
    item.dtype = global.dtype();
    item.shape = global.shape();
    addresses_[id].push_back({number, 0});
    if (first_item_[id] >= 0) {
      item.chunks = plan_.index.items[first_item_[id]].chunks;
      plan_.first_record[number] = plan_.first_record[first_item_[id]];
      return;
    }
    first_item_[id] = number;
    item.chunks.reserve(global.terms()[0].size());

    for (const HeldBox& held : global.terms()[0]) {
      const Holder& writer = choose_writer(held);
      const auto add_chunk = [&](const Box& box, const Holder* local) {
        item.chunks.push_back({box});
        add_record({writer.member, TensorRef{0}, {{id, box, local}}});
      };
      if (global.terms().size() == 1) {
        add_chunk(held.box(), &writer);
        continue;
      }
      for (const Box& slab : slabs(held.box(), kAssemblyBytes / item.dtype->size)) {
        add_chunk(slab, nullptr);
      }
    }
  }

  // Adds a non-tensor item. Any tensors inside it are unsharded, so each is a single box.
  void add_object(int number, const TreeSpec& node) {
    Record record{-1, node};
    std::unordered_map<int, int> payload_of;
    for_each_tensor(record.value, [&](TensorRef& ref) {
      const auto [entry, added] = payload_of.emplace(ref.id, static_cast<int>(payload_of.size()));
      if (added) {
        addresses_[ref.id].push_back({number, entry->second});
        add_payload(record, ref.id);
      }
      ref.id = entry->second;
    });
    record.writer = std::max(record.writer, 0);
    add_record(std::move(record));
  }

  void add_payload(Record& record, int id) {
    const GlobalTensor& global = merged_.global_tensors[id];
    Payload& payload = record.payloads.emplace_back(Payload{id, whole(global.shape())});
    if (global.terms()[0].empty()) return;
    const HeldBox& held = global.terms()[0][0];
    if (record.writer < 0) record.writer = choose_writer(held).member;
    const Holder& source = merged_.source_for(held, record.writer);
    if (source.member == record.writer) payload.local = &source;
  }

  const Holder& choose_writer(const HeldBox& held) const {
    if (merged_.preferred) return merged_.source_for(held, *merged_.preferred);
    return *std::ranges::min_element(held.holders(), {},
                                     [&](const Holder& holder) { return load_[holder.member]; });
  }

  void add_record(Record record) {
    const int number = static_cast<int>(plan_.records.size());
    int64_t assembled = 0;
    load_[record.writer] += kRecordCost;
    for (const Payload& payload : record.payloads) {
      const int64_t bytes =
          volume(payload.box.size) * merged_.global_tensors[payload.tensor].dtype()->size;
      load_[record.writer] += bytes;
      if (payload.needs_assembly()) assembled += bytes;
    }
    if (assembled == 0) {
      plan_.direct.push_back(number);
    } else {
      if (plan_.rounds.empty() || round_load_[record.writer] + assembled > kAssemblyBytes) {
        plan_.rounds.emplace_back();
        std::ranges::fill(round_load_, 0);
      }
      plan_.rounds.back().push_back(number);
      round_load_[record.writer] += assembled;
    }
    plan_.records.push_back(std::move(record));
  }

  const MergedState& merged_;
  bool old_key_rule_;
  ErrorCollector& errors_;
  SavePlan plan_;
  Path planner_path_;
  std::pmr::monotonic_buffer_resource arena_;
  std::pmr::unordered_map<std::string, int> item_named_{&arena_};
  std::vector<int64_t> load_;        // The bytes that each member writes.
  std::vector<int64_t> round_load_;  // The bytes that each member assembles in the last round.
  // For each global tensor, the places where it is stored.
  std::vector<absl::InlinedVector<TensorAddress, 1>> addresses_;
  std::vector<int> first_item_;  // For each global tensor, the item that owns its records, or -1.
};

}  // namespace

SavePlan plan_save(const MergedState& merged, bool old_key_rule, ErrorCollector& errors) {
  return SavePlanner(merged, old_key_rule, errors).run();
}

void set_locations(SavePlan& plan, const std::vector<Location>& locations) {
  for (size_t i = 0; i < plan.index.items.size(); ++i) {
    Item& item = plan.index.items[i];
    int record = plan.first_record[i];
    if (!item.dtype) item.location = locations[record];
    for (Chunk& chunk : item.chunks) chunk.location = locations[record++];
  }
}

}  // namespace shardproof::detail
