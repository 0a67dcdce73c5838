#include "plan/values.h"

#include <utility>

namespace shardproof::detail {
namespace {

// Messages list these in rising order of id. Equal values have equal bytes.
struct OfferedValue {
  int id;
  int member;
  std::string_view bytes;

  static std::optional<OfferedValue> read(WireReader& in) {
    if (in.done()) return std::nullopt;
    return OfferedValue{in.small_number(), in.small_number(), in.text()};
  }

  void write(WireWriter& out) const {
    out.number(id);
    out.number(member);
    out.text(bytes);
  }
};

void list_values(const TreeSpec& node, std::vector<const TreeSpec*>& values) {
  if (is_non_tensor_leaf(node)) return values.push_back(&node);
  for_each_child(node, [&](const Key&, const TreeSpec& child) { list_values(child, values); });
}

}  // namespace

Values::Values(const MergedState& merged, const OwnLeaves& own, const Manifest& manifest,
               std::optional<int> preferred)
    : merged_(merged), own_(own), preferred_(preferred), encoded_(own.values.size()) {
  list_values(manifest.tree, own_values_);
}

std::string Values::offer(const std::vector<bool>& is_private) const {
  WireWriter out;
  for (int id = 0; id < std::ssize(own_.values); ++id) {
    if (own_.values[id] == OwnLeaves::kNone || (!is_private.empty() && is_private[id])) continue;
    OfferedValue{id, own_.member, encode_tree(*own_values_[own_.values[id]])}.write(out);
  }
  return out.take();
}

std::string Values::combine(std::string_view earlier, std::string_view later) const {
  WireReader first(earlier);
  WireReader second(later);
  WireWriter out;
  for (auto a = OfferedValue::read(first), b = OfferedValue::read(second); a || b;) {
    const bool takes_a = a && (!b || a->id <= b->id);
    const bool takes_b = b && (!a || b->id <= a->id);
    if (takes_a && takes_b && !preferred_ && a->bytes != b->bytes) {
      throw Error(ErrorKind::replica_mismatch,
                  quoted(merged_.outline.path_of(merged_.value_nodes[a->id])) + " is " +
                      on_ranks(summary(decode_tree(a->bytes)), merged_.ranks[a->member],
                               summary(decode_tree(b->bytes)), merged_.ranks[b->member]));
    }
    (takes_b && (!takes_a || b->member == preferred_) ? b : a)->write(out);
    if (takes_a) a = OfferedValue::read(first);
    if (takes_b) b = OfferedValue::read(second);
  }
  return out.take();
}

void Values::accept(std::string chosen) {
  chosen_ = std::move(chosen);
  WireReader in(chosen_);
  while (const auto value = OfferedValue::read(in)) encoded_.at(value->id) = value->bytes;
}

void Values::fill(TreeSpec& node) const {
  if (const auto* number = node.get_if<int64_t>()) {
    const int64_t id = *number;
    node = encoded_[id].empty() ? *own_values_.at(own_.values[id]) : decode_tree(encoded_[id]);
  } else {
    for_each_child(node, [&](const Key&, TreeSpec& child) { fill(child); });
  }
}

}  // namespace shardproof::detail
