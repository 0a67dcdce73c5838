#include "ops/box_fetcher.h"

#include <exception>
#include <utility>

namespace shardproof::detail {

void BoxFetcher::plan(const std::function<void()>& list_wishes) {
  requests_.resize(collective_.size());
  const Rounds::Messages requests = collective_.all_to_all([&] {
    list_wishes();
    return take_all(requests_);
  });
  collective_.agree([&] { serve(requests); });
}

const std::vector<BoxSet>& BoxFetcher::boxes_of(const Tiling& tiling) {
  std::vector<BoxSet>& sets = boxes_[&tiling];
  for (size_t term = sets.size(); term < tiling.size(); ++term) {
    std::vector<const Box*> boxes;
    boxes.reserve(tiling[term].size());
    for (const HeldBox& held : tiling[term]) boxes.push_back(&held.box());
    sets.emplace_back(boxes);
  }
  return sets;
}

// Replicas share the sending. Which one is asked changes with the receiver and with the tensor.
const Holder& BoxFetcher::holder_of(const HeldBox& held, int tensor) const {
  if (preferred_) return held.preferring(*preferred_);
  const Holder* own = held.on_member(collective_.me());
  return own ? *own : held.holders()[(collective_.me() + tensor) % held.holders().size()];
}

Traffic& BoxFetcher::phase(size_t term) {
  if (phases_.size() <= term) phases_.resize(term + 1);
  return phases_[term];
}

void BoxFetcher::want(int tensor, const Box& box, const View& target) {
  const Tiling& tiling = all_.tiling_of(tensor);
  const Dtype stored = all_.merged.global_tensors[tensor].dtype();
  if (tiling.size() > 1 && target.dtype != stored) {
    const Buffer& memory =
        sum_memory_.emplace_back(allocate_buffer(volume(box.size) * stored->size, target.device));
    const View sum = row_major_view(memory.data, box.size, stored, memory.device);
    sums_.push_back(sum);
    sum_targets_.push_back(target);
    return want(tensor, box, sum);
  }
  // The holder makes a cast that shrinks the data, and the receiver any other.
  const Dtype sent_as = target.dtype->size < stored->size ? target.dtype : stored;
  const std::vector<BoxSet>& terms = boxes_of(tiling);
  for (int term = 0; term < std::ssize(tiling); ++term) {
    for (const int position : terms[term].overlapping(box)) {
      const HeldBox& held = tiling[term][position];
      const Holder& holder = holder_of(held, tensor);
      const Box part = intersection(held.box(), box);
      WireWriter& request = requests_[holder.member];
      for (const int number : {term, tensor, holder.shard, holder.piece}) request.number(number);
      request.box(part);
      write_dtype(request, sent_as);
      phase(term).receives[holder.member].push_back(target.part(relative_to(part, box.offset)),
                                                    sent_as);
    }
  }
}

void BoxFetcher::serve(const Rounds::Messages& requests) {
  for (int member = 0; member < collective_.size(); ++member) {
    for (WireReader in(requests[member]); !in.done();) {
      ViewList& sends = phase(in.number()).sends[member];
      const OwnPiece piece{in.small_number(), in.small_number(), in.small_number()};
      const View part = view_of(views_, all_.own.region(piece, in.box()));
      sends.push_back(part, read_dtype(in));
    }
  }
  const int me = collective_.me();
  drop_copies_onto_themselves(phase(0).receives[me], phase(0).sends[me]);
  std::vector<const ViewList*> targets;
  for (const Traffic& traffic : phases_) {
    for (const auto& [member, views] : traffic.receives) targets.push_back(&views);
  }
  const SpannedAddresses written(targets);
  for (Traffic& traffic : phases_) {
    for (auto& [member, views] : traffic.sends) backups_.protect(views, written);
  }
  exchange_.emplace(collective_.transport(), std::move(phases_), stages_);
}

void BoxFetcher::run() {
  // The peers are served even if a backup fails, so that none is left waiting.
  std::exception_ptr failure;
  try {
    backups_.fill();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  exchange_->run();
  if (failure) std::rethrow_exception(failure);
  copy_values(sum_targets_, sums_);
}

}  // namespace shardproof::detail
