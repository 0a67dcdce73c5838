#include "checkpoint/load_plan.h"

#include <algorithm>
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
    Catalog catalog = open(folder);
    is_exact_ = catalog.is_exact;
    reader.emplace(*folder_, catalog.files, request_.copy);
    const int64_t savers = catalog.tree.per_rank;
    const bool may_skip = request_.skip_other_keys && request_.describe;
    if (!may_skip) check_number_of_ranks(savers);
    request_.describe ? match_template(std::move(catalog)) : match_everything(std::move(catalog));
    if (errors.has_at_or_before(ErrorKind::missing_key)) check_number_of_ranks(savers);
  });
  if (has_lists()) look_up_chunks();
  check_unexpected_keys(rounds.all_reduce([&] { return finish(); }, unmatched_by_both), errors,
                        [&](const Path& path) { return must_be_taken(path); });
}

// No member needs the pickle before a chunk table, but damage to it is still damage. So the members
// check a share of the file's blocks each.
Catalog LoadPlan::open(const Folder& target) {
  folder_.emplace(folder_of(raw_, target));
  if (!raw_.is_directory) return catalog_of(decode_index(raw_, *folder_, rounds_.me()));
  Catalog catalog;
  with_context((*folder_ / raw_.files[0].name).string(),
               [&] { table_.emplace(raw_.files[0].bytes, catalog); });
  for (int block = rounds_.me(); block < table_->blocks(); block += rounds_.size()) {
    read_table([&](const ByteRange& file) { table_->check_block(file, block); });
  }
  return catalog;
}

void LoadPlan::check_number_of_ranks(int64_t savers) const {
  if (savers == 0 || savers == rounds_.size() || !request_.strict) return;
  throw Error(ErrorKind::missing_key,
              "the checkpoint keeps some leaves per rank, and was saved by a group of " +
                  std::to_string(savers) + ", but this group has " +
                  std::to_string(rounds_.size()) +
                  "; a load that is not strict takes the other leaves");
}

void LoadPlan::match_template(Catalog catalog) {
  target_ = &request_.describe();
  std::unordered_set<std::string> wanted;
  const std::string own_key = per_rank_key(rounds_.me());
  const auto read_if_wanted = [&](const Item& item) -> std::optional<StoredValue> {
    if (wanted.empty()) add_possible_keys(target_->tree, {}, {}, wanted);
    if (!wanted.contains(item.key) && !item.key.starts_with(own_key)) return std::nullopt;
    return reader->read_object(item);
  };
  saved =
      saved_state(std::move(catalog), read_if_wanted, LoadingMember{rounds_.me(), rounds_.size()});
  const MatchRules rules{request_.strict, request_.cast, !is_exact_, &saved.unreadable};
  match_ = match(saved.manifest, *target_, rules, errors);
  if (request_.check) request_.check(saved.manifest, match_.tensors, errors);
}

void LoadPlan::match_everything(Catalog catalog) {
  saved = saved_state(
      std::move(catalog), [&](const Item& item) { return reader->read_object(item); },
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

// Whether it is an error if this member's template lacks the saved subtree, and no other has it.
bool LoadPlan::must_be_taken(const Path& path) const {
  const auto* root = target_->tree.get_if<TreeSpec::Dict>();
  if (!request_.skip_other_keys || !root || path.empty()) return true;
  const std::string dotted = to_text(path[0]) + ".";
  return std::ranges::any_of(*root, [&](const auto& entry) {
    return is_exact_ ? entry.first == path[0] : dotted.starts_with(to_text(entry.first) + ".");
  });
}

void LoadPlan::look_up_chunks() {
  const Rounds::Messages queries = rounds_.all_to_all(
      [&] { return chunk_queries(saved, *target_, match_.tensors, rounds_.size()); });
  answers_ = rounds_.all_to_all([&] {
    return answer_queries(saved, queries, [&](int item) {
      return read_table([&](const ByteRange& file) {
        return table_->read_chunks(file, item, saved.manifest.tensors[item].shape);
      });
    });
  });
}

// Plans the copies. Returns the encoded paths of the saved keys that this member's template lacks.
std::string LoadPlan::finish() {
  index_file_.reset();
  if (has_lists()) {
    const std::map<int, Error> damaged = accept_answers(saved, std::exchange(answers_, {}));
    std::erase_if(match_.tensors, [&](const Pairing& pairing) {
      const auto found = damaged.find(pairing.source->id);
      if (found == damaged.end()) return false;
      errors.add(found->second.kind(), [&] { return found->second.what(); });
      return true;
    });
  } else {
    refuse_damaged(saved, match_.tensors, errors);
  }
  copies = plan_copies(saved.manifest, *target_, match_.tensors, errors);

  // No other rank's template can take this rank's own leaves.
  for (const Path& path : match_.unmatched) {
    if (!saved.own_paths.contains(path) || !must_be_taken(path)) continue;
    errors.add(ErrorKind::unexpected_key, [&] {
      return "the checkpoint has " + quoted(path) + " for rank " +
             std::to_string(rounds_.ranks()[rounds_.me()]) + ", but its template does not";
    });
  }
  return encode(match_.unmatched);
}

}  // namespace shardproof::detail
