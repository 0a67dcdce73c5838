// Implements load and load_into. One rank reads the index and shares it. Each rank then plans its
// own copies, and reads only the records that it needs.
#include <cstring>
#include <optional>
#include <set>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "base/error_collector.h"
#include "checkpoint/raw_index.h"
#include "checkpoint/record_reader.h"
#include "ops/checkpoint.h"
#include "plan/copy_plan.h"
#include "plan/flat_keys.h"
#include "plan/per_rank.h"
#include "tensor/aten_conversions.h"
#include "tensor/memory.h"
#include "tensor/unpacked_state.h"
#include "transport/collective.h"

namespace shardproof {
namespace detail {
namespace {

// This member reads the index for all, so that all see the same checkpoint.
constexpr int kIndexReader = 0;
constexpr int64_t kComparedBytes = 4 << 20;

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

class Load {
 public:
  Load(State* destination, const Folder& folder, const Group& group, const LoadOptions& options)
      : collective_(group.transport(), {destination ? "load_into" : "load", "load"}),
        destination_(destination),
        folder_(folder),
        options_(options) {}

  State run() {
    const std::vector<std::string> indexes = collective_.all_gather(
        [&] { return collective_.me() == kIndexReader ? encode(read_raw_index(folder_)) : ""; });
    try {
      return load(indexes[kIndexReader]);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::corrupt) refuse_if_replaced(indexes[kIndexReader]);
      throw;
    }
  }

 private:
  // A concurrent save removes the files of the checkpoint that it replaces, which then looks
  // damaged. If the index has changed, this throws `io` to say what really happened.
  void refuse_if_replaced(const std::string& index) {
    collective_.agree([&] {
      if (collective_.me() != kIndexReader || encode(read_raw_index(folder_)) == index) return;
      throw Error(ErrorKind::io, "a save replaced the checkpoint in " + folder_.path().string() +
                                     " while it was being loaded; load it again");
    });
  }

  State load(const std::string& index) {
    const std::vector<std::string> unmatched =
        collective_.gather_to(kIndexReader, [&] { return plan(decode_raw_index(index)); });
    collective_.agree([&] {
      if (collective_.me() == kIndexReader) check_unexpected_keys(unmatched, errors_);
      errors_.throw_if_at_or_before(ErrorKind::dtype_mismatch);
      for (const Comparison& comparison : plan_.comparisons) compare(comparison);
      errors_.throw_if_any();
      target_.prepare(plan_.filled, collective_.transport().timeout);
    });
    collective_.agree([&] { read(); }, ErrorKind::io);
    if (!destination_) return target_.build();
    target_.write_back(*destination_);
    return {};
  }

  // Plans this rank's copies. Returns the encoded paths of the saved keys that its template lacks.
  std::string plan(const RawIndex& raw) {
    const Folder folder = folder_of(raw, folder_);
    index_ = decode_index(raw, folder, collective_.me());
    check_number_of_ranks();
    reader_.emplace(folder, index_, copy_values);
    Match found = destination_ ? match_template() : match_everything();
    std::erase_if(found.tensors, [&](const Pairing& pairing) {
      return !check_stored(saved_, pairing.source->id, errors_) || !check_cast(pairing);
    });
    plan_ = plan_copies(saved_.manifest, target_.manifest(), found.tensors, errors_);
    refuse_unmatched_own_leaves(found.unmatched);
    return encode(found.unmatched);
  }

  void check_number_of_ranks() const {
    const int64_t savers = index_.exact ? index_.exact->per_rank : 0;
    if (savers == 0 || savers == collective_.size() || !options_.strict) return;
    throw Error(ErrorKind::missing_key,
                "the checkpoint keeps some leaves per rank, and was saved by a group of " +
                    std::to_string(savers) + ", but this group has " +
                    std::to_string(collective_.size()) +
                    " ranks; a load that is not strict takes the other leaves");
  }

  // No other rank's template can take this rank's own leaves.
  void refuse_unmatched_own_leaves(const std::vector<Path>& unmatched) {
    for (const Path& path : unmatched) {
      if (!saved_.own_paths.contains(path)) continue;
      errors_.add(ErrorKind::unexpected_key, [&] {
        return "the checkpoint has " + quoted(path) + " for rank " +
               std::to_string(collective_.ranks()[collective_.me()]) +
               ", but its template does not";
      });
    }
  }

  LoadingMember as_member() const { return {collective_.me(), collective_.size()}; }

  Match match_template() {
    target_ = UnpackedState(*destination_);
    std::unordered_set<std::string> wanted;
    const std::string own_key = per_rank_key(collective_.me());
    const auto read_if_wanted = [&](const Item& item) -> std::optional<StoredValue> {
      if (wanted.empty()) add_possible_keys(target_.manifest().tree, {}, {}, wanted);
      if (!wanted.contains(item.key) && !item.key.starts_with(own_key)) return std::nullopt;
      return reader_->read_object(item);
    };
    saved_ = saved_state(index_, read_if_wanted, as_member());
    const MatchRules rules{options_.strict, options_.cast, !index_.exact, &saved_.unreadable};
    Match found = match(saved_.manifest, target_.manifest(), rules, errors_);
    target_.mark_for_writing(found.tensors, to_id(options_.device), errors_);
    return found;
  }

  Match match_everything() {
    saved_ = saved_state(
        index_, [&](const Item& item) { return reader_->read_object(item); }, as_member());
    for (const Error& error : saved_.unreadable) {
      errors_.add(error.kind(), [&] { return error.what(); });
    }
    errors_.throw_if_any();
    Manifest whole_state{saved_.manifest.tree};
    for (size_t id = 0; id < saved_.manifest.tensors.size(); ++id) {
      const TensorSpec& spec = saved_.manifest.tensors[id];
      whole_state.tensors.push_back(
          TensorSpec::plain(spec.dtype, spec.shape, to_id(options_.device)));
    }
    target_ = UnpackedState(std::move(whole_state));
    Match all;
    for_each_tensor(std::as_const(saved_.manifest.tree),
                    [&](const TensorRef& ref) { all.tensors.push_back({&ref, ref.id}); });
    return all;
  }

  bool check_cast(const Pairing& pairing) {
    const Dtype from = saved_.manifest.tensors[pairing.source->id].dtype;
    const Dtype to = target_.manifest().tensors[pairing.target].dtype;
    if (from == to || !options_.cast || convertible_.contains({from, to})) return true;
    if (can_convert(from, to)) return convertible_.emplace(from, to).second;
    errors_.add(ErrorKind::unsupported, [&] {
      return quoted_path_of(target_.manifest().tree, pairing.target) + " cannot be cast from " +
             std::string(from->name) + " to " + std::string(to->name);
    });
    return false;
  }

  // Throws Error (replica_mismatch) if the two regions differ. They are compared as they are stored
  // or, if their dtypes differ, as they would be loaded.
  void compare(const Comparison& comparison) {
    Dtype dtype = saved_.manifest.tensors[comparison.first.tensor].dtype;
    if (dtype != saved_.manifest.tensors[comparison.second.tensor].dtype) {
      dtype = target_.manifest().tensors[comparison.target].dtype;
    }
    if (!compared_.owner) compared_ = allocate_buffer(2 * kComparedBytes);
    const Region* regions[] = {&comparison.first, &comparison.second};
    TensorReader readers[] = {reader_->open_shard(saved_, regions[0]->tensor, regions[0]->shard),
                              reader_->open_shard(saved_, regions[1]->tensor, regions[1]->shard)};
    const auto fetch = [&](int side, const Box& slab) {
      TensorReader::Part part{
          slab, row_major_view(compared_.data + side * kComparedBytes, slab.size, dtype)};
      for (size_t d = 0; d < slab.size.size(); ++d) {
        part.box.offset[d] += regions[side]->box.offset[d];
      }
      readers[side].read({&part, 1});
      return part.to.data;
    };
    for (const Box& slab : slabs(whole(comparison.first.box.size), kComparedBytes / dtype->size)) {
      if (std::memcmp(fetch(0, slab), fetch(1, slab), volume(slab.size) * dtype->size) == 0) {
        continue;
      }
      for (TensorReader& reader : readers) reader.finish();  // Throws if damage is the cause.
      throw Error(
          ErrorKind::replica_mismatch,
          tie_conflict_message(saved_.manifest, comparison, collective_.ranks()[collective_.me()]));
    }
  }

  void read() {
    std::vector<RecordReader::Request> requests;
    requests.reserve(plan_.copies.size());
    for (Copy& copy : plan_.copies) {
      requests.push_back({std::move(copy.from), view_of(target_.views(), copy.to)});
    }
    reader_->read(saved_, std::move(requests));
    for (const Region& region : plan_.zeros) zero_values(view_of(target_.views(), region));
  }

  Collective collective_;
  State* destination_;
  const Folder& folder_;
  const LoadOptions& options_;
  Index index_;
  std::optional<RecordReader> reader_;
  SavedState saved_;
  UnpackedState target_;
  ErrorCollector errors_;
  CopyPlan plan_;
  std::set<std::pair<Dtype, Dtype>> convertible_;
  Buffer compared_;
};

}  // namespace

State load_from(State* destination, const Folder& folder, const Group& group,
                const LoadOptions& options) {
  return Load(destination, folder, group, options).run();
}

}  // namespace detail

void load_into(State& destination, const std::filesystem::path& folder, const Group& group,
               const LoadOptions& options) {
  detail::load_from(&destination, {detail::native_file_system(), folder}, group, options);
}

State load(const std::filesystem::path& folder, const Group& group, const LoadOptions& options) {
  return detail::load_from(nullptr, {detail::native_file_system(), folder}, group, options);
}

}  // namespace shardproof
