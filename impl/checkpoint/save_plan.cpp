#include "checkpoint/save_plan.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <memory_resource>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "formats/pickle/repickle.h"
#include "plan/flat_keys.h"

namespace shardproof::detail {
namespace {

// What a writer assembles in one round, unless a single record is larger.
constexpr int64_t kAssemblyBytes = 16 << 20;

// Counts towards a writer's load, so that many small records are spread out too.
constexpr int64_t kRecordCost = 4 << 10;

// Items and records for values other than tensors, before the plan has to move.
constexpr size_t kSpareRoom = 256;

class SavePlanner {
 public:
  SavePlanner(const Union& merged, bool old_key_rule, Findings& findings)
      : merged_(merged),
        old_key_rule_(old_key_rule),
        findings_(findings),
        load_(merged.tensors.size()),
        round_load_(merged.tensors.size()),
        addresses_(merged.spreads.size()),
        first_item_(merged.spreads.size(), -1) {}

  SavePlan run() {
    if (!merged_.tree.get_if<Outline::Dict>()) {
      findings_.add(ErrorKind::unsupported, [&] {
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
  // For the tensors, which are most of a large state.
  void reserve() {
    size_t boxes = 0;
    for (const int id : merged_.distinct) {
      for (const std::vector<HeldBox>& term : merged_.spreads[id].terms() | std::views::take(1))
        boxes += term.size();
    }
    plan_.records.reserve(boxes + kSpareRoom);
    plan_.index.items.reserve(merged_.spreads.size() + kSpareRoom);
    item_named_.reserve(plan_.index.items.capacity());
  }

  bool holds_sharded(const Outline& node) const {
    bool found = false;
    for_each_tensor(node, [&](TensorRef ref) { found |= merged_.spreads[ref.id].sharded(); });
    return found;
  }

  // Whether the key rule gives the node's children names of their own.
  bool is_entered(const Outline& node) const {
    if (node.get_if<Outline::Tuple>()) return holds_sharded(node);
    if (node.get_if<Outline::Dict>() && !old_key_rule_) return true;
    bool entered = false;
    for_each_child(node, [&](const Key&, const Outline& child) {
      entered = entered || child.get_if<TensorRef>() || is_entered(child);
    });
    return entered;
  }

  Outline skeleton_of(const Outline& node, const std::string& name, const Trail& trail) {
    if (trail.key && !is_entered(node)) return add_item(node, name, trail);
    const bool is_dict = node.get_if<Outline::Dict>() != nullptr;
    Outline::Dict entries;
    Outline::List items;
    is_dict ? entries.reserve(child_count(node)) : items.reserve(child_count(node));
    for_each_child(node, [&](const Key& key, const Outline& child) {
      planner_path_.push_back(is_dict ? Key(to_text(key)) : key);
      Outline skeleton = skeleton_of(child, flat_key(name, trail, key), trail.then(key));
      planner_path_.pop_back();
      if (is_dict) {
        entries.emplace_back(key, std::move(skeleton));
      } else {
        items.push_back(std::move(skeleton));
      }
    });
    if (is_dict) return entries;
    if (node.get_if<Outline::List>()) return items;
    return Outline::Tuple(items.begin(), items.end());
  }

  int64_t add_item(const Outline& node, const std::string& name, const Trail& trail) {
    const int number = static_cast<int>(plan_.index.items.size());
    if (const auto [other, added] = item_named_.emplace(name, number); !added) {
      const Path& first = plan_.index.items[other->second].path;
      findings_.add(ErrorKind::unsupported, [&] {
        return quoted(first) + " and " + quoted(trail) + " both have the flat key '" + name + "'";
      });
    }
    check_storable(node, name);
    plan_.index.items.push_back({name, planner_path_});
    plan_.first_record.push_back(static_cast<int>(plan_.records.size()));
    if (const auto* ref = node.get_if<TensorRef>()) {
      add_tensor(number, ref->id);
    } else {
      add_object(number, node);
    }
    return number;
  }

  // Nothing is written that could not be read back.
  void check_storable(const Outline& node, const std::string& name) {
    const auto refuse = [&](const std::string& reason) {
      findings_.add(ErrorKind::unsupported, [&] { return "'" + name + "': " + reason; });
    };
    if (const auto* ref = node.get_if<TensorRef>()) {
      if (merged_.spreads[ref->id].shape().size() > kMaxDimensions) {
        refuse("a tensor of more than 64 dimensions cannot be saved");
      }
    } else if (const auto* opaque = node.get_if<Opaque>()) {
      try {
        PickleWriter trial;
        embed(trial, *opaque, 0);
      } catch (const Error& error) {
        refuse(error.what());
      }
    }
    for_each_child(node, [&](const Key&, const Outline& child) { check_storable(child, name); });
  }

  // Tied items share their records.
  void add_tensor(int number, int id) {
    const Spread& spread = merged_.spreads[id];
    Item& item = plan_.index.items[number];
    item.dtype = spread.dtype();
    item.shape = spread.shape();
    addresses_[id].push_back({number, 0});
    if (first_item_[id] >= 0) {
      item.chunks = plan_.index.items[first_item_[id]].chunks;
      plan_.first_record[number] = plan_.first_record[first_item_[id]];
      return;
    }
    first_item_[id] = number;
    item.chunks.reserve(spread.terms()[0].size());

    for (const HeldBox& held : spread.terms()[0]) {
      const Holder& writer = choose_writer(held);
      const auto add_chunk = [&](const Box& box, const Holder* local) {
        item.chunks.push_back({box});
        add_record({writer.member, TensorRef{0}, {{id, box, local}}});
      };
      if (spread.terms().size() == 1) {
        add_chunk(held.box(), &writer);
        continue;
      }
      for (const Box& slab : slabs(held.box(), kAssemblyBytes / item.dtype->size)) {
        add_chunk(slab, nullptr);
      }
    }
  }

  // Any tensors inside are plain, so each is one box.
  void add_object(int number, const Outline& node) {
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
    const Spread& spread = merged_.spreads[id];
    Payload& payload = record.payloads.emplace_back(Payload{id, whole(spread.shape())});
    if (spread.terms()[0].empty()) return;
    const HeldBox& held = spread.terms()[0][0];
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
          volume(payload.box.size) * merged_.spreads[payload.spread].dtype()->size;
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

  const Union& merged_;
  bool old_key_rule_;
  Findings& findings_;
  SavePlan plan_;
  Path planner_path_;
  std::pmr::monotonic_buffer_resource arena_;
  std::pmr::unordered_map<std::string, int> item_named_{&arena_};
  std::vector<int64_t> load_;                                     // By member.
  std::vector<int64_t> round_load_;                               // By member, in the last round.
  std::vector<absl::InlinedVector<TensorAddress, 1>> addresses_;  // By spread.
  std::vector<int> first_item_;                                   // By spread.
};

}  // namespace

SavePlan plan_save(const Union& merged, bool old_key_rule, Findings& findings) {
  return SavePlanner(merged, old_key_rule, findings).run();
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
