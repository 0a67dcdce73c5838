#include "checkpoint/writers.h"

#include <algorithm>

#include "plan/replica_check.h"

namespace shardproof::detail {
namespace {

constexpr int kWritten = 1;
constexpr int kCompared = 2;

const MeshMember* find_member(const MemberList& members, int member) {
  const auto found = std::ranges::lower_bound(members, member, {}, &MeshMember::member);
  return found != members.end() && found->member == member ? &*found : nullptr;
}

// Owners do not know each other's choices. Each starts its search at another holder, so that they
// do not all choose the same one.
const Holder& least_loaded(const HeldBox& held, const std::vector<int64_t>& loads, size_t start) {
  const auto& holders = held.holders();
  const Holder* best = &holders[start % holders.size()];
  for (size_t i = 1; i < holders.size(); ++i) {
    const Holder& other = holders[(start + i) % holders.size()];
    if (loads[other.member] < loads[best->member]) best = &other;
  }
  return *best;
}

}  // namespace

RegularWriters::Replicas& RegularWriters::replicas_of(const GlobalTensor& global) {
  const auto [entry, is_new] = replicas_.try_emplace(global.members);
  Replicas& replicas = entry->second;
  if (!is_new) return replicas;
  const MeshMember* own = find_member(*global.members, member_);
  std::vector<int> counts(position_count(*global.form->axes));
  for (const MeshMember& other : *global.members) {
    const int replica = counts[other.position]++;
    if (replica == std::ssize(replicas.loads)) replicas.loads.emplace(0, replica);
    if (own && other.position == own->position) replicas.peers.push_back(other.member);
  }
  return replicas;
}

// Gives the tensor to the replica with the least to write so far, and returns that one's number.
int RegularWriters::take_turn(const GlobalTensor& global) {
  auto& loads = replicas_of(global).loads;
  const auto [load, replica] = loads.top();
  const int64_t bytes = volume(global.shape()) * global.dtype()->size;
  loads.pop();
  loads.emplace(load + kRecordCost + bytes / position_count(*global.form->axes), replica);
  return replica;
}

bool RegularWriters::writes(const GlobalTensor& global) {
  const size_t turn = preferred_ ? 0 : take_turn(global);
  const std::vector<int>& peers = replicas_of(global).peers;
  if (preferred_ && std::ranges::binary_search(peers, *preferred_)) return member_ == preferred_;
  return !peers.empty() && peers[turn % peers.size()] == member_;
}

int RegularWriters::writer_of(const GlobalTensor& global) {
  if (preferred_ && find_member(*global.members, *preferred_)) return *preferred_;
  return (*global.members)[preferred_ ? 0 : take_turn(global)].member;
}

Rounds::Messages assign_boxes(const MergedState& merged, Tilings& tilings,
                              const std::vector<int>& tensors, std::optional<int> preferred) {
  std::vector<WireWriter> out(merged.size());
  std::vector<int64_t> loads(merged.size());
  for (const int id : tensors) {
    const GlobalTensor& global = merged.global_tensors[id];
    const bool compares = !preferred && may_have_replicas(global);
    for (const HeldBox& held : tilings.of(merged, id)[0]) {
      const Holder& writer =
          preferred ? held.preferring(*preferred) : least_loaded(held, loads, id);
      loads[writer.member] += kRecordCost + volume(held.box().size) * global.dtype()->size;
      for (const Holder& holder : held.holders()) {
        const int tasks = (&holder == &writer ? kWritten : 0) |
                          (compares && held.holders().size() > 1 ? kCompared : 0);
        if (tasks == 0) continue;
        for (const int number : {id, holder.shard, holder.piece, tasks}) {
          out[holder.member].number(number);
        }
      }
    }
  }
  return take_all(out);
}

Assignment read_assignment(const Rounds::Messages& messages) {
  Assignment assignment;
  for (const std::string& message : messages) {
    for (WireReader in(message); !in.done();) {
      const OwnPiece piece{in.small_number(), in.small_number(), in.small_number()};
      const int tasks = in.small_number();
      if ((tasks & kWritten) != 0) assignment.written.push_back(piece);
      if ((tasks & kCompared) != 0) assignment.compared.push_back(piece);
    }
  }
  std::ranges::stable_sort(assignment.written, {}, &OwnPiece::tensor);
  std::ranges::stable_sort(assignment.compared, {}, &OwnPiece::tensor);
  return assignment;
}

}  // namespace shardproof::detail
