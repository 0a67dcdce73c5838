#include "checkpoint_tools/lost_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <initializer_list>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "checkpoint/torch_file.h"
#include "checkpoint_tools/checkpoint.h"
#include "checkpoint_tools/problems.h"
#include "values/text.h"

namespace harness {
namespace {

bool has(const Listing& listing, std::initializer_list<std::string_view> patterns) {
  const auto matches = [&](const std::string& name) {
    return std::ranges::any_of(patterns, [&](auto pattern) { return glob_match(pattern, name); });
  };
  return std::ranges::any_of(listing.files, matches) ||
         std::ranges::any_of(listing.folders, matches);
}

std::string own_name(const Listing& listing) {
  std::error_code ignored;
  return std::filesystem::canonical(listing.folder, ignored).filename();
}

void add_missing(Listing& listing, const std::string& file, const std::string& reason) {
  listing.add_damaged(file, "the file is missing, " + reason);
}

// Checks files that are named `prefix`, a rank, and then `suffix`, in which '#' is any number. The
// ranks must run from 0 without a gap, and there must be at least `least` of them.
void check_ranks(Listing& listing, std::string_view prefix, std::string_view suffix,
                 int64_t least) {
  struct Series {
    std::set<int64_t> ranks;
    size_t width = SIZE_MAX;
  };
  std::map<std::string, Series> by_suffix;
  for (const std::string& name : listing.files) {
    if (!impl::matches_pattern(name, fmt::format("{}#{}", prefix, suffix))) continue;
    int rank = 0;
    const char* digits = &name[prefix.size()];
    const auto [end, error] = std::from_chars(digits, name.data() + name.size(), rank);
    if (error != std::errc()) continue;
    Series& series = by_suffix[end];
    series.ranks.insert(rank);
    series.width = std::min<size_t>(series.width, end - digits);
  }
  for (const auto& [rest, series] : by_suffix) {
    const int64_t count = std::max(least, *series.ranks.rbegin() + 1);
    if (count == std::ssize(series.ranks)) continue;
    int64_t first = 0;
    while (series.ranks.contains(first)) ++first;
    add_missing(listing, fmt::format("{}{:0{}}{}", prefix, first, series.width, rest),
                fmt::format("as only {} of {} ranks' files are there", series.ranks.size(), count));
  }
}

// PEFT and DeepSpeed put the weights in subfolders.
bool has_weights(const Listing& listing) {
  return !listing.folders.empty() ||
         has(listing, {"*model*.bin*", "*.safetensors*", "model*.pt*", "*.metadata"});
}

void check_trainer(Listing& listing) {
  const bool can_resume = has(listing, {"optimizer.pt", "scheduler.pt", "rng_state*.pth"});
  const bool is_numbered = impl::matches_pattern(own_name(listing), "checkpoint-#");
  if (!has(listing, {"trainer_state.json"})) {
    if (has(listing, {"training_args.bin"}) && (can_resume || is_numbered)) {
      add_missing(listing, "trainer_state.json", "and Trainer writes it last: no save finished");
    }
    return;
  }
  if ((can_resume || is_numbered) && !has_weights(listing)) {
    add_missing(listing, "model.safetensors", "and this Trainer checkpoint has no other weights");
  }
  // DeepSpeed keeps the optimizer and the scheduler in its own folder.
  if (!can_resume || has(listing, {"global_step*"})) return;
  const std::string reason = "and Trainer would resume without it";
  if (!has(listing, {"*optimizer*"})) add_missing(listing, "optimizer.pt", reason);
  if (!has(listing, {"scheduler.pt"})) add_missing(listing, "scheduler.pt", reason);
  if (!has(listing, {"rng_state*.pth"})) add_missing(listing, "rng_state.pth", reason);
}

void check_accelerate_and_peft(Listing& listing) {
  if (has(listing, {"optimizer.bin"}) && has(listing, {"random_states_*"}) &&
      !has_weights(listing)) {
    add_missing(listing, "model.safetensors", "and this Accelerate state has no other weights");
  }
  if (has(listing, {"adapter_config.json"}) && !has(listing, {"adapter_model*", "*adapter*.bin"}) &&
      !has_weights(listing)) {
    add_missing(listing, "adapter_model.safetensors", "though adapter_config.json is there");
  }
}

void check_lightning(Listing& listing) {
  const auto dcp = std::ranges::find(listing.parts, Part::Kind::dcp, &Part::kind);
  if (dcp == listing.parts.end() || !own_name(listing).ends_with(".ckpt") ||
      has(listing, {"meta.pt"})) {
    return;
  }
  bool is_lightning = false;
  error_of([&] {
    is_lightning = std::ranges::any_of(open_checkpoint(*dcp)->items(), [](const Leaf& leaf) {
      return leaf.key.starts_with("optimizer_0.");
    });
  });
  if (is_lightning) add_missing(listing, "meta.pt", "and Lightning cannot load without it");
}

// The model's states record how many ranks there were, so even the last one's loss is seen.
void check_deepspeed(Listing& listing) {
  const auto states = std::ranges::find_if(listing.files, [](const std::string& name) {
    return glob_match("*mp_rank_*_model_states.pt", name) && !glob_match("*expert*", name) &&
           !name.starts_with('.');
  });
  const bool has_optimizer = has(listing, {"*zero_pp_rank_*_optim_states.pt"});
  if (states == listing.files.end()) {
    if (has_optimizer) add_missing(listing, "mp_rank_00_model_states.pt", "and DeepSpeed needs it");
    return;
  }
  std::map<std::string, int64_t> integers;
  bool has_partitions = false;
  error_of([&] {  // Damage to it is reported when it is judged.
    const impl::TorchFile file(*states, open_stored(listing.folder / *states));
    for (const impl::FlatLeaf& leaf : file.leaves()) {
      has_partitions |= leaf.key.starts_with("param_shapes.");
      if (!leaf.value || leaf.value->type() != impl::PyValue::Type::integer) continue;
      integers[leaf.key] = leaf.value->integer();
    }
  });
  if (!has_optimizer && has_partitions && integers["ds_config.zero_optimization.stage"] > 0) {
    add_missing(listing, "zero_pp_rank_0_mp_rank_00_optim_states.pt",
                "as are all ranks' ZeRO files");
  }
  const int64_t ranks = integers["dp_world_size"];
  check_ranks(listing, "zero_pp_rank_", "_mp_rank_#_optim_states.pt", ranks);
  check_ranks(listing, "bf16_zero_pp_rank_", "_mp_rank_#_optim_states.pt", ranks);
  check_ranks(listing, "zero_pp_rank_", "_mp_rank_#_model_states.pt", ranks);
  check_ranks(listing, "mp_rank_", "_model_states.pt", integers["mp_world_size"]);
}

}  // namespace

void find_lost_files(Listing& listing) {
  check_trainer(listing);
  check_accelerate_and_peft(listing);
  check_lightning(listing);
  check_deepspeed(listing);
  check_ranks(listing, "rng_state_", ".pth", 2);  // A single rank's has no number.
  check_ranks(listing, "random_states_", ".pkl", 1);
}

void check_holds_checkpoint(Listing& listing) {
  const std::string name = listing.folder.filename();
  const bool is_named_so = std::ranges::any_of(
      std::initializer_list<std::string_view>{"checkpoint-#", "checkpoint_#", "global_step#"},
      [&](std::string_view pattern) { return impl::matches_pattern(name, pattern); });
  // A file of an unknown format may be another library's checkpoint.
  const bool may_hold_one = std::ranges::any_of(listing.parts, [](const Part& part) {
    return part.kind != Part::Kind::json && part.kind != Part::Kind::pointer;
  });
  if (is_named_so && !may_hold_one) {
    listing.add_damaged("", "the folder holds no checkpoint: it is lost, or no save finished");
  }
}

}  // namespace harness
