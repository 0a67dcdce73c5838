// Brings boxes of a union's tensors to whichever members want them.
//
// Each member works out who holds the parts of its boxes, and sends those holders a request. So no
// member needs to know what any other wants of a third, and data goes straight to its target.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "layout/cover.h"
#include "ops/backups.h"
#include "ops/state_union.h"
#include "transport/exchange.h"

namespace shardproof::detail {

class BoxFetcher {
 public:
  // `views` is the memory of this member's part of the union. A box comes from the `preferred`
  // member if that has it. `stages` is as for Exchange. The references must outlive this object.
  BoxFetcher(Collective& collective, StateUnion& all, const Views& views,
             std::optional<int> preferred, int stages)
      : collective_(collective), all_(all), views_(views), preferred_(preferred), stages_(stages) {}

  // Makes two rounds. `list_wishes` runs in the first, and calls `want`.
  void plan(const std::function<void()>& list_wishes);

  // The target may have another dtype than the tensor, and may share memory with `views`.
  void want(int tensor, const Box& box, const View& target);

  // Fills the targets. Every member must call this, as work of a round.
  void run();

 private:
  const std::vector<BoxSet>& boxes_of(const Tiling& tiling);
  const Holder& holder_of(const HeldBox& held, int tensor) const;
  Traffic& phase(size_t term);
  void serve(const Rounds::Messages& requests);

  Collective& collective_;
  StateUnion& all_;
  const Views& views_;
  std::optional<int> preferred_;
  int stages_;

  std::unordered_map<const Tiling*, std::vector<BoxSet>> boxes_;  // Those of each term.
  std::vector<WireWriter> requests_;
  std::vector<Traffic> phases_;  // Phase n moves the n-th term of each tensor.
  Backups backups_;
  // A partial tensor is summed in its own dtype, and converted afterwards.
  std::vector<Buffer> sum_memory_;
  ViewList sums_;
  ViewList sum_targets_;
  std::optional<Exchange> exchange_;
};

}  // namespace shardproof::detail
