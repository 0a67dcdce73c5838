// The rounds in which the members of a save agree on what is to be written, and raise any refusal.
// They touch neither the folder nor, except for checksums, any tensor's data.
//
// The first round asks whether every member's state still has the structure of the group's last
// plan. Only if one does not are the outlines merged and a plan made. Values and replicas are
// compared in every save.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/save_plan.h"
#include "plan/replica_check.h"
#include "plan/rounds.h"

namespace shardproof::detail {

struct SaveRequest {
  std::optional<int> replicas_from;  // A global rank.
  bool old_key_rule = false;
  // The patterns by which each rank has set its per-rank leaves apart (plan/per_rank.h).
  std::vector<std::string> keep_per_rank;

  // For messages, and for comparing: the options that are not the defaults, each after a comma.
  std::string to_text() const;
};

// All that a member derives from the structure of the members' states.
struct ReusablePlan {
  std::string id;         // The name of the save that made it.
  std::string structure;  // The request, and this member's manifest without its values.
  SaveRules rules;
  MergedState merged;
  OwnLeaves own;
  Tilings tilings;
  SavePlan plan;
};

struct AgreedSave {
  std::string name;  // The same on all members.
  std::shared_ptr<ReusablePlan> shared;
  std::vector<TreeSpec> values;  // What each of the plan's records holds, if this member writes it.
};

// How the rounds see this member's state.
struct SavedByMember {
  // Called once, in the first round. The result must last until the rounds are over.
  std::function<const Manifest&()> describe;
  Checksum checksum;
};

// `name` is this member's proposal for the name of the save, of which the first member's is taken.
// `last` is where the group keeps its last plan; it may be null, and is replaced on success.
AgreedSave agree_on_save(Rounds& rounds, const SaveRequest& request, const SavedByMember& state,
                         const std::string& name, std::shared_ptr<ReusablePlan>& last);

// A message of the first round. `plan` is the id of the plan that the member can reuse, or empty.
std::string reuse_vote(std::string_view plan, std::string_view name);
std::string combine_votes(std::string_view earlier, std::string_view later);

}  // namespace shardproof::detail
