// Implements load and load_into. Each rank plans its own copies (checkpoint/load_plan.h), and reads
// only the records that it needs.
#include <cstring>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error_collector.h"
#include "checkpoint/copy_reader.h"
#include "checkpoint/load_plan.h"
#include "ops/casts.h"
#include "ops/checkpoint.h"
#include "tensor/aten_conversions.h"
#include "tensor/memory.h"
#include "tensor/unpacked_state.h"
#include "transport/collective.h"

namespace shardproof {
namespace detail {
namespace {

constexpr int64_t kComparedBytes = 4 << 20;

class Load {
 public:
  Load(State* destination, const Folder& folder, const Group& group, const LoadOptions& options)
      : collective_(group.transport(), {destination ? "load_into" : "load", "load"}),
        destination_(destination),
        folder_(folder),
        options_(options) {}

  State run() {
    const std::string index = share_index(collective_, folder_);
    try {
      return load(index);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::corrupt) refuse_if_replaced(index);
      throw;
    }
  }

 private:
  // A concurrent save removes the files of the checkpoint that it replaces, which then looks
  // damaged. If the index has changed, this throws `io` to say what really happened.
  void refuse_if_replaced(const std::string& index) {
    collective_.agree([&] {
      if (collective_.me() != 0 || current_index(folder_) == index) return;
      throw Error(ErrorKind::io, "a save replaced the checkpoint in " + folder_.path().string() +
                                     " while it was being loaded; load it again");
    });
  }

  State load(const std::string& index) {
    plan_.emplace(collective_, index, folder_, request());
    collective_.agree([&] {
      plan_->errors.throw_if_at_or_before(ErrorKind::dtype_mismatch);
      if (!destination_) target_ = UnpackedState(std::move(plan_->whole_state));
      for (const Comparison& comparison : plan_->copies.comparisons) compare(comparison);
      plan_->errors.throw_if_any();
      target_.prepare(plan_->copies.filled, collective_.transport().timeout);
    });
    collective_.agree([&] { read(); }, ErrorKind::io);
    if (!destination_) return target_.build();
    target_.write_back(*destination_);
    return {};
  }

  LoadRequest request() {
    LoadRequest request{options_.strict, options_.cast, options_.skip_other_keys,
                        [](const View& to, const View& from) { copy_values(to, from); }};
    request.device = to_id(options_.device);
    if (!destination_) return request;
    request.describe = [this]() -> Manifest& {
      target_ = UnpackedState(*destination_);
      return target_.manifest();
    };
    request.check = [this](const Manifest& saved, std::vector<Pairing>& pairings,
                           ErrorCollector& errors) {
      target_.mark_for_writing(pairings, to_id(options_.device), errors);
      if (options_.cast) refuse_impossible_casts(saved, target_.manifest(), pairings, errors);
    };
    return request;
  }

  // Throws Error (replica_mismatch) if the two regions differ. They are compared as they are stored
  // or, if their dtypes differ, as they would be loaded.
  void compare(const Comparison& comparison) {
    Dtype dtype = plan_->saved.manifest.tensors[comparison.first.tensor].dtype;
    if (dtype != plan_->saved.manifest.tensors[comparison.second.tensor].dtype) {
      dtype = target_.manifest().tensors[comparison.target].dtype;
    }
    if (!compared_.owner) compared_ = allocate_buffer(2 * kComparedBytes);
    const Region* regions[] = {&comparison.first, &comparison.second};
    TensorReader readers[] = {
        plan_->reader->open_shard(plan_->saved, regions[0]->tensor, regions[0]->shard),
        plan_->reader->open_shard(plan_->saved, regions[1]->tensor, regions[1]->shard)};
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
      throw Error(ErrorKind::replica_mismatch,
                  tie_conflict_message(plan_->saved.manifest, comparison,
                                       collective_.ranks()[collective_.me()]));
    }
  }

  void read() {
    target_.count_as_modified();
    read_copies(*plan_->reader, plan_->saved, plan_->copies.copies, target_.views());
    for (const Region& region : plan_->copies.zeros) zero_values(view_of(target_.views(), region));
  }

  Collective collective_;
  State* destination_;
  const Folder& folder_;
  const LoadOptions& options_;
  UnpackedState target_;
  std::optional<LoadPlan> plan_;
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
