// Lets the ranks of one operation exchange metadata, and fail together.
//
// An operation is a series of rounds. In each, every rank runs some local work and the ranks then
// pool the outcomes. If the work throws on any rank, the round throws the same Error on all of
// them: the one whose kind takes precedence, and among those the lowest rank's. So no rank is left
// waiting for a peer that has given up.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "shardproof/error.h"
#include "transport/transport.h"

namespace shardproof::detail {

// Identifies the operation, so that ranks which make different calls get an error and not a hang.
struct Call {
  std::string name;       // The public function's name, for messages.
  std::string signature;  // The operation and the arguments that must be equal on all ranks.
};

// The ranks that take part are its members, numbered from 0 in the group's order. Every member must
// make the same rounds in the same order, starting with `all_gather` or `agree`. The transport must
// outlive this object.
class Collective {
 public:
  // The members are the whole group, so a member's number is its position in the group.
  Collective(Transport& transport, Call call);

  // The members are this rank and the one with global rank `peer`. Throws Error (unsupported) if
  // the group has no such other rank.
  Collective(Transport& transport, Call call, int peer);

  Transport& transport() const { return transport_; }
  int size() const { return static_cast<int>(ranks_.size()); }
  // This rank's member number.
  int me() const { return me_; }
  const std::vector<int>& ranks() const { return ranks_; }  // Each member's global rank.
  // A member's position in the group, which is how the transport addresses it.
  int position_of(int member) const { return positions_[member]; }

  // Throws Error (unsupported) if no member has that global rank.
  int member_of(int rank) const;

  // A round that returns once the work has succeeded on every member. An exception that is not an
  // Error becomes one of kind `otherwise`.
  void agree(const std::function<void()>& work, ErrorKind otherwise = ErrorKind::unsupported);

  // A round that gives every member the results of all members' work, in order of member.
  std::vector<std::string> all_gather(const std::function<std::string()>& work);

  // Like `all_gather`, but only member `root` gets the results. The others get an empty vector.
  std::vector<std::string> gather_to(int root, const std::function<std::string()>& work,
                                     ErrorKind otherwise = ErrorKind::unsupported);

 private:
  struct Report;

  Report run_locally(const std::function<std::string()>& work, ErrorKind otherwise) const;
  std::vector<std::string> round(Report report, int root, bool to_all);
  void send(int member, const std::string& bytes);
  std::string receive(int member);
  void move_bytes(int member, bool outgoing, const char* data, size_t size);
  std::string with_call_name(const std::string& message) const;

  Transport& transport_;
  Call call_;
  std::vector<int> positions_;
  std::vector<int> ranks_;
  int me_ = 0;
};

}  // namespace shardproof::detail
