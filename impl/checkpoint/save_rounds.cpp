#include "checkpoint/save_rounds.h"

#include <algorithm>
#include <utility>

#include "formats/pickle/repickle.h"
#include "plan/per_rank.h"
#include "plan/values.h"

namespace shardproof::detail {
namespace {

// Refuses the opaque values that a load could not read back.
void check_opaque_values(const TreeSpec& node, const std::string& key, ErrorCollector& errors) {
  if (const auto* opaque = node.get_if<Opaque>()) {
    try {
      PickleWriter trial;
      write_opaque(trial, *opaque, 0);
    } catch (const Error& error) {
      errors.add(ErrorKind::unsupported, [&] { return "'" + key + "': " + error.what(); });
    }
  }
  for_each_child(
      node, [&](const Key&, const TreeSpec& child) { check_opaque_values(child, key, errors); });
}

class SaveRounds {
 public:
  SaveRounds(Rounds& rounds, const SaveRequest& request, const SavedByMember& state)
      : rounds_(rounds), request_(request), state_(state) {}

  AgreedSave run(const std::string& name, std::shared_ptr<ReusablePlan>& last) {
    const std::string votes = rounds_.all_reduce([&] { return vote(name, last); }, combine_votes);
    WireReader in(votes);
    const bool reuses = !in.text().empty();
    save_.name = in.text();
    if (reuses) {
      save_.shared = last;
    } else {
      last.reset();
      make_plan();
    }
    compare_and_fill();
    last = save_.shared;
    return std::move(save_);
  }

 private:
  // The structure is compared byte for byte, so no collision of hashes can make a plan stale.
  std::string vote(const std::string& name, const std::shared_ptr<ReusablePlan>& last) {
    manifest_ = &state_.describe();
    WireWriter structure;
    structure.text(request_.to_text());
    structure.text(encode_structure(*manifest_));
    structure_ = structure.take();
    return reuse_vote(last && last->structure == structure_ ? last->id : "", name);
  }

  void make_plan() {
    const std::string outline =
        rounds_.all_reduce([&] { return outline_of(*manifest_, rounds_.me()); }, combine_outlines);
    std::vector<int> partial;  // Of the irregular tensors.
    std::vector<int> others;
    rounds_.agree([&] {
      save_.shared = std::make_shared<ReusablePlan>();
      ReusablePlan& made = *save_.shared;
      made.id = save_.name;
      made.structure = std::move(structure_);
      made.rules.old_key_rule = request_.old_key_rule;
      if (request_.replicas_from) made.rules.preferred = rounds_.member_of(*request_.replicas_from);
      made.merged = merge(outline, rounds_.ranks(), errors_);
      made.own = OwnLeaves(made.merged, *manifest_, rounds_.me());
      refuse_meta_tensors(made.merged, errors_);
      for (const int id : irregular_tensors(made.merged)) {
        (made.merged.global_tensors[id].form->terms > 1 ? partial : others).push_back(id);
      }
    });

    // Every member takes part in summing a partial tensor, so all need its boxes.
    ReusablePlan& made = *save_.shared;
    Rounds::Messages partial_boxes;
    if (!partial.empty()) {
      partial_boxes = rounds_.all_gather([&] { return encode_boxes(made.own, partial); });
    }
    const Rounds::Messages assigned = others.empty() ? Rounds::Messages() : divide_by_key(others);
    rounds_.agree([&] {
      made.tilings.add(made.merged, partial, partial_boxes, errors_);
      errors_.throw_if_at_or_before(ErrorKind::replica_mismatch);
      made.plan = plan_save(made.merged, made.own, made.tilings, read_assignment(assigned),
                            made.rules, errors_);
      if (made.plan.index.exact && has_per_rank_leaves(made.merged)) {
        made.plan.index.exact->per_rank = rounds_.size();
      }
    });
  }

  // Sends each tensor's boxes to its owner, which checks them and answers with an Assignment.
  Rounds::Messages divide_by_key(const std::vector<int>& tensors) {
    ReusablePlan& made = *save_.shared;
    const Rounds::Messages boxes =
        rounds_.all_to_all([&] { return boxes_for_owners(made.own, tensors, rounds_.size()); });
    return rounds_.all_to_all([&] {
      std::vector<int> owned = tensors;
      std::erase_if(owned, [&](int id) { return owner_of(id, rounds_.size()) != rounds_.me(); });
      made.tilings.add(made.merged, owned, boxes, errors_);
      return assign_boxes(made.merged, made.tilings, owned, made.rules.preferred);
    });
  }

  bool has_per_rank_leaves(const MergedState& merged) const {
    return !request_.keep_per_rank.empty() &&
           std::ranges::any_of(merged.tree.as<TreeSpec::Dict>(), is_per_rank_key,
                               &TreeSpec::Dict::value_type::first);
  }

  // An `unsupported` from planning waits until the end, since a difference takes precedence.
  void compare_and_fill() {
    ReusablePlan& shared = *save_.shared;
    const SavePlan& plan = shared.plan;
    std::optional<Values> values;
    std::string chosen = rounds_.all_reduce(
        [&] {
          values.emplace(shared.merged, shared.own, *manifest_, shared.rules.preferred);
          return values->offer(plan.is_private_value);
        },
        [&](std::string_view a, std::string_view b) { return values->combine(a, b); });
    Rounds::Messages checksums;
    if (plan.compares_replicas) {
      checksums = rounds_.all_to_all([&] {
        return checksums_for_owners(shared.own, plan.compared, rounds_.size(), state_.checksum);
      });
    }
    rounds_.agree([&] {
      if (plan.compares_replicas) {
        compare_checksums(shared.merged, shared.tilings, rounds_.me(), checksums, errors_);
      }
      values->accept(std::move(chosen));
      save_.values.resize(plan.records.size());
      for (size_t i = 0; i < plan.records.size(); ++i) {
        const Record& record = plan.records[i];
        if (record.writer != rounds_.me()) continue;
        values->fill(save_.values[i] = record.value);
        check_opaque_values(save_.values[i], plan.index.items[record.item].key, errors_);
      }
      errors_.throw_if_any();
    });
  }

  Rounds& rounds_;
  const SaveRequest& request_;
  const SavedByMember& state_;
  const Manifest* manifest_ = nullptr;
  std::string structure_;
  ErrorCollector errors_;
  AgreedSave save_;
};

}  // namespace

std::string SaveRequest::to_text() const {
  std::string text;
  if (replicas_from) text += ", replicas from " + std::to_string(*replicas_from);
  if (old_key_rule) text += ", keys as in PyTorch 2.3";
  for (const std::string& pattern : keep_per_rank) text += ", '" + pattern + "' per rank";
  return text;
}

AgreedSave agree_on_save(Rounds& rounds, const SaveRequest& request, const SavedByMember& state,
                         const std::string& name, std::shared_ptr<ReusablePlan>& last) {
  return SaveRounds(rounds, request, state).run(name, last);
}

std::string reuse_vote(std::string_view plan, std::string_view name) {
  WireWriter out;
  out.text(plan);
  out.text(name);
  return out.take();
}

std::string combine_votes(std::string_view earlier, std::string_view later) {
  WireReader first(earlier);
  const std::string_view plan = first.text();
  return reuse_vote(plan == WireReader(later).text() ? plan : "", first.text());
}

}  // namespace shardproof::detail
