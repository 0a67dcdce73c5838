#include "checkpoint/load_plan.h"

#include <map>
#include <unordered_set>
#include <utility>

#include "checkpoint/chunk_lookup.h"
#include "plan/flat_keys.h"
#include "plan/per_rank.h"

namespace shardproof::detail {
namespace {

// Adds the flat key of every item that could hold the node or a part of it. Only those non-tensor
// items need to be read.
void add_possible_keys(const TreeSpec& node, const std::string& name, const LinkedPath& path,
                       std::unordered_set<std::string>& keys) {
  // If a key is in the set already, so are all its prefixes.
  size_t end = name.size();
  while (keys.insert(name.substr(0, end)).second && end > 0) {
    end = name.rfind('.', end - 1);
    if (end == std::string::npos) break;
  }
  if (is_non_tensor_leaf(node)) return;
  for_each_child(node, [&](const Key& key, const TreeSpec& child) {
    add_possible_keys(child, flat_key(name, path, key), path.child(key), keys);
  });
}

}  // namespace

std::string current_index(const Folder& folder) {
  return encode(read_raw_index(folder, IndexPart::directory_if_any));
}

std::string share_index(Rounds& rounds, const Folder& folder) {
  return rounds.all_reduce([&] { return rounds.me() == 0 ? current_index(folder) : ""; },
                           [](std::string_view first, auto) { return std::string(first); });
}

// Returns what `read` returns for the index's file.
template <class Read>
auto LoadPlan::read_table(const Read& read) {
  const std::filesystem::path path = *folder_ / raw_.files[0].name;
  return with_context(path.string(), [&] {
    if (!index_file_) {
      std::shared_ptr<const InputFile> file = folder_->files().open(path);
      if (!file) throw_corrupt("the file is missing");
      index_file_.emplace(std::move(file));
    }
    return read(*index_file_);
  });
}

LoadPlan::LoadPlan(Rounds& rounds, const std::string& index, const Folder& folder,
                   LoadRequest request)
    : rounds_(rounds), request_(std::move(request)) {
  rounds.agree([&] {
    raw_ = decode_raw_index(index);
    open(folder);
    check_number_of_ranks();
    request_.describe ? match_template() : match_everything();
  });
  if (table_) look_up_chunks();
  check_unexpected_keys(rounds.all_reduce([&] { return finish(); }, unmatched_by_both), errors);
}

// No member needs the pickle before a chunk table, but damage to it is still damage. So the members
// check a share of the file's blocks each.
void LoadPlan::open(const Folder& target) {
  folder_.emplace(folder_of(raw_, target));
  if (raw_.is_directory) {
    with_context((*folder_ / raw_.files[0].name).string(),
                 [&] { table_.emplace(raw_.files[0].bytes, index); });
    for (int block = rounds_.me(); block < table_->blocks(); block += rounds_.size()) {
      read_table([&](const ByteRange& file) { table_->check_block(file, block); });
    }
  } else {
    index = decode_index(raw_, *folder_, rounds_.me());
  }
  reader.emplace(*folder_, index, request_.copy);
}

void LoadPlan::check_number_of_ranks() const {
  const int64_t savers = index.exact ? index.exact->per_rank : 0;
  if (savers == 0 || savers == rounds_.size() || !request_.strict) return;
  throw Error(ErrorKind::missing_key,
              "the checkpoint keeps some leaves per rank, and was saved by a group of " +
                  std::to_string(savers) + ", but this group has " +
                  std::to_string(rounds_.size()) +
                  " ranks; a load that is not strict takes the other leaves");
}

void LoadPlan::match_template() {
  target_ = &request_.describe();
  std::unordered_set<std::string> wanted;
  const std::string own_key = per_rank_key(rounds_.me());
  const auto read_if_wanted = [&](const Item& item) -> std::optional<StoredValue> {
    if (wanted.empty()) add_possible_keys(target_->tree, {}, {}, wanted);
    if (!wanted.contains(item.key) && !item.key.starts_with(own_key)) return std::nullopt;
    return reader->read_object(item);
  };
  saved = saved_state(index, read_if_wanted, LoadingMember{rounds_.me(), rounds_.size()});
  const MatchRules rules{request_.strict, request_.cast, !index.exact, &saved.unreadable};
  match_ = match(saved.manifest, *target_, rules, errors);
  if (request_.check) request_.check(saved.manifest, match_.tensors, errors);
}

void LoadPlan::match_everything() {
  saved = saved_state(
      index, [&](const Item& item) { return reader->read_object(item); },
      LoadingMember{rounds_.me(), rounds_.size()});
  for (const Error& error : saved.unreadable)
    errors.add(error.kind(), [&] { return error.what(); });
  errors.throw_if_any();
  whole_state.tree = saved.manifest.tree;
  for (size_t id = 0; id < saved.manifest.tensors.size(); ++id) {
    const TensorSpec& spec = saved.manifest.tensors[id];
    whole_state.tensors.push_back(TensorSpec::plain(spec.dtype, spec.shape, request_.device));
  }
  target_ = &whole_state;
  for_each_tensor(std::as_const(saved.manifest.tree),
                  [&](const TensorRef& ref) { match_.tensors.push_back({&ref, ref.id}); });
}

void LoadPlan::look_up_chunks() {
  const Rounds::Messages queries = rounds_.all_to_all(
      [&] { return chunk_queries(index, saved, *target_, match_.tensors, rounds_.size()); });
  answers_ = rounds_.all_to_all([&] {
    return answer_queries(index, queries, [&](int item) {
      return read_table([&](const ByteRange& file) {
        return table_->read_chunks(file, item, index.items[item]);
      });
    });
  });
  index_file_.reset();
}

// Plans the copies. Returns the encoded paths of the saved keys that this member's template lacks.
std::string LoadPlan::finish() {
  std::map<int, Error> damaged;
  if (table_) {
    damaged = accept_answers(index, std::exchange(answers_, {}));
    update_chunks(saved);
  }
  std::erase_if(match_.tensors, [&](const Pairing& pairing) {
    if (!table_) return !check_stored(saved, pairing.source->id, errors);
    const auto found =
        damaged.find(static_cast<int>(saved.items[pairing.source->id] - index.items.data()));
    if (found == damaged.end()) return false;
    errors.add(found->second.kind(), [&] { return found->second.what(); });
    return true;
  });
  copies = plan_copies(saved.manifest, *target_, match_.tensors, errors);

  // No other rank's template can take this rank's own leaves.
  for (const Path& path : match_.unmatched) {
    if (!saved.own_paths.contains(path)) continue;
    errors.add(ErrorKind::unexpected_key, [&] {
      return "the checkpoint has " + quoted(path) + " for rank " +
             std::to_string(rounds_.ranks()[rounds_.me()]) + ", but its template does not";
    });
  }
  return encode(match_.unmatched);
}

}  // namespace shardproof::detail
