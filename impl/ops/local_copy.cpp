#include "ops/local_copy.h"

namespace shardproof::detail {

LocalCopy::LocalCopy(const Views& source, const Views& target, const CopyPlan& plan)
    : to_(plan.copies.views_of(target, &Copy::to)),
      from_(plan.copies.views_of(source, &Copy::from)) {
  for (const Region& region : plan.zeros) zeros_.push_back(view_of(target, region));
  drop_copies_onto_themselves(to_, from_);
  backups_.protect(from_, SpannedAddresses({&to_}));
}

void LocalCopy::run() const {
  backups_.fill();
  copy_values(to_, from_);
  for (size_t i = 0; i < zeros_.size(); ++i) zero_values(zeros_[i]);
}

}  // namespace shardproof::detail
