#include "checkpoint/save_plan.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <memory_resource>
#include <string>
#include <unordered_map>
#include <utility>

#include "plan/flat_keys.h"
#include "plan/replica_check.h"

namespace shardproof::detail {
namespace {

// The most that a writer assembles in one round, unless a single record is larger.
constexpr int64_t kAssemblyBytes = 16 << 20;

// Calls `visit(id)` for each non-tensor leaf in a part of the merged tree.
template <class Visit>
void for_each_value_id(const TreeSpec& node, const Visit& visit) {
  if (const auto* id = node.get_if<int64_t>()) visit(static_cast<int>(*id));
  for_each_child(node, [&](const Key&, const TreeSpec& child) { for_each_value_id(child, visit); });
}

class SavePlanner {
 public:
  SavePlanner(const MergedState& merged, const OwnLeaves& own, Tilings& tilings,
              Assignment assignment, const SaveRules& rules, ErrorCollector& errors)
      : merged_(merged),
        own_(own),
        tilings_(tilings),
        assignment_(std::move(assignment)),
        old_key_rule_(rules.old_key_rule),
        preferred_(rules.preferred),
        errors_(errors),
        writers_(own.member, rules.preferred),
        summing_load_(merged.size()),
        round_load_(merged.size()),
        addresses_(merged.global_tensors.size()),
        first_item_(merged.global_tensors.size(), -1) {}

  SavePlan run() {
    if (!preferred_) plan_comparisons();
    plan_.is_private_value.resize(merged_.value_nodes.size());
    if (!merged_.tree.get_if<TreeSpec::Dict>()) {
      errors_.add(ErrorKind::unsupported, [&] {
        const Outline::Node& root = merged_.outline.nodes[0];
        return "a checkpoint holds a dict, but the state is " +
               (root.type == NodeType::tensor ? summary(merged_.tree) : root.summary);
      });
    }
    if (errors_.has_at_or_before(ErrorKind::unsupported)) return std::move(plan_);

    const size_t leaves = merged_.global_tensors.size() + merged_.value_nodes.size();
    plan_.records.reserve(own_.specs.size() + merged_.value_nodes.size());
    plan_.index.items.reserve(leaves);
    item_named_.reserve(leaves);
    ExactTree exact{skeleton_of(merged_.tree, {}, {})};
    for (const absl::InlinedVector<TensorAddress, 1>& addresses : addresses_) {
      if (addresses.size() > 1) exact.ties.emplace_back(addresses.begin(), addresses.end());
    }
    plan_.index.exact = std::move(exact);
    return std::move(plan_);
  }

 private:
  static bool is_regular(const GlobalTensor& global) {
    return global.layout == GlobalTensor::Layout::regular;
  }

  // Calls `visit(piece)` for each of this member's pieces of a regular tensor that it holds.
  template <class Visit>
  void for_each_own_piece(int id, const Visit& visit) const {
    for (int piece = 0; piece < std::ssize(own_.spec(id).shards[0].pieces); ++piece) {
      visit(OwnPiece{id, 0, piece});
    }
  }

  void plan_comparisons() {
    plan_.compared = std::move(assignment_.compared);
    for (int id = 0; id < std::ssize(merged_.global_tensors); ++id) {
      const GlobalTensor& global = merged_.global_tensors[id];
      if (!may_have_replicas(global)) continue;
      plan_.compares_replicas = true;
      if (global.form->terms > 1) {
        add_replicated_pieces(id, tilings_.of(merged_, id), own_.member, plan_.compared);
      } else if (is_regular(global) && writers_.is_replica(global)) {
        for_each_own_piece(id, [&](const OwnPiece& piece) { plan_.compared.push_back(piece); });
      }
    }
    std::ranges::stable_sort(plan_.compared, {}, &OwnPiece::tensor);
  }

  bool holds_sharded(const TreeSpec& node) const {
    bool found = false;
    for_each_tensor(node, [&](TensorRef ref) { found |= merged_.global_tensors[ref.id].sharded; });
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
    for_each_tensor(node, [&](TensorRef ref) {
      if (merged_.global_tensors[ref.id].shape().size() <= kMaxDimensions) return;
      errors_.add(ErrorKind::unsupported, [&] {
        return "'" + name + "': a tensor of more than 64 dimensions cannot be saved";
      });
    });
    Item& item = plan_.index.items.emplace_back();
    item.key = name;
    item.path = planner_path_;
    plan_.stored_as.push_back(number);
    plan_.chunk_estimates.push_back(1);
    if (const auto* ref = node.get_if<TensorRef>()) {
      add_tensor(number, ref->id);
    } else {
      add_object(number, node);
    }
    return number;
  }

  // Tied items share their records.
  void add_tensor(int number, int id) {
    const GlobalTensor& global = merged_.global_tensors[id];
    Item& item = plan_.index.items[number];
    item.dtype = global.dtype();
    item.shape = global.shape();
    addresses_[id].push_back({number, 0});
    plan_.chunk_estimates[number] = is_regular(global) ? position_count(*global.form->axes)
                                                       : static_cast<int>(global.members->size());
    if (first_item_[id] >= 0) {
      plan_.stored_as[number] = first_item_[id];
      return;
    }
    first_item_[id] = number;

    const auto add_chunk = [&](const OwnPiece& piece) {
      add_record({number, own_.member, TensorRef{0}, {{id, own_.box(piece), false, piece}}});
    };
    if (global.form->terms > 1) {
      add_sum(number, id);
    } else if (!is_regular(global)) {
      std::ranges::for_each(
          std::ranges::equal_range(assignment_.written, id, {}, &OwnPiece::tensor), add_chunk);
    } else if (writers_.writes(global)) {
      for_each_own_piece(id, add_chunk);
    }
  }

  // A partial tensor is summed by the holders of its first term.
  void add_sum(int number, int id) {
    const int element = merged_.global_tensors[id].dtype()->size;
    const auto load = [&](const Holder& holder) { return summing_load_[holder.member]; };
    for (const HeldBox& held : tilings_.of(merged_, id)[0]) {
      const int writer = preferred_ ? held.preferring(*preferred_).member
                                    : std::ranges::min(held.holders(), {}, load).member;
      summing_load_[writer] += kRecordCost + volume(held.box().size) * element;
      for (const Box& slab : slabs(held.box(), kAssemblyBytes / element)) {
        add_record({number, writer, TensorRef{0}, {{id, slab, true}}});
      }
    }
  }

  // Adds a non-tensor item. It is written by a member that holds a part of it.
  void add_object(int number, const TreeSpec& node) {
    Record record{number, -1, node};
    std::unordered_map<int, int> payload_of;
    for_each_tensor(record.value, [&](TensorRef& ref) {
      const auto [entry, added] = payload_of.emplace(ref.id, static_cast<int>(payload_of.size()));
      if (added) {
        addresses_[ref.id].push_back({number, entry->second});
        add_payload(record, ref.id);
      }
      ref.id = entry->second;
    });
    for_each_value_id(node, [&](int id) {
      const MemberList& holders = merged_.members_with_value(id);
      if (record.writer < 0) record.writer = holders[0].member;
      plan_.is_private_value[id] = holders.size() == 1 && holders[0].member == record.writer;
    });
    record.writer = std::max(record.writer, 0);
    add_record(std::move(record));
  }

  // A tensor inside a non-tensor item is plain, so it is regular and is a single box.
  void add_payload(Record& record, int id) {
    const GlobalTensor& global = merged_.global_tensors[id];
    Payload& payload = record.payloads.emplace_back(Payload{id, whole(global.shape())});
    if (volume(global.shape()) == 0) return;
    if (record.writer < 0) record.writer = writers_.writer_of(global);
    const bool is_local = preferred_ ? writers_.writer_of(global) == record.writer
                                     : std::ranges::binary_search(*global.members, record.writer,
                                                                  {}, &MeshMember::member);
    payload.needs_assembly = !is_local;
    if (is_local && record.writer == own_.member) payload.local = OwnPiece{id, 0, 0};
  }

  void add_record(Record record) {
    const int number = static_cast<int>(plan_.records.size());
    int64_t assembled = 0;
    for (const Payload& payload : record.payloads) {
      if (!payload.needs_assembly) continue;
      assembled += volume(payload.box.size) * merged_.global_tensors[payload.tensor].dtype()->size;
    }
    if (assembled == 0) {
      if (record.writer != own_.member) return;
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
  const OwnLeaves& own_;
  Tilings& tilings_;
  Assignment assignment_;
  bool old_key_rule_;
  std::optional<int> preferred_;
  ErrorCollector& errors_;
  RegularWriters writers_;
  SavePlan plan_;
  Path planner_path_;
  std::pmr::monotonic_buffer_resource arena_;
  std::pmr::unordered_map<std::string, int> item_named_{&arena_};
  std::vector<int64_t> summing_load_;  // The bytes of partial tensors that each member writes.
  std::vector<int64_t> round_load_;    // The bytes that each member assembles in the last round.
  // For each global tensor, the places where it is stored.
  std::vector<absl::InlinedVector<TensorAddress, 1>> addresses_;
  std::vector<int> first_item_;  // For each global tensor, the item that owns its records, or -1.
};

}  // namespace

SavePlan plan_save(const MergedState& merged, const OwnLeaves& own, Tilings& tilings,
                   Assignment assignment, const SaveRules& rules, ErrorCollector& errors) {
  return SavePlanner(merged, own, tilings, std::move(assignment), rules, errors).run();
}

}  // namespace shardproof::detail
