// Makes the rounds of an operation (plan/rounds.h) over a group's transport.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "plan/rounds.h"
#include "shardproof/error.h"
#include "transport/transport.h"

namespace shardproof::detail {

// Identifies the operation, so that ranks which make different calls get an error and not a hang.
struct Call {
  std::string name;       // The public function's name, for messages.
  std::string signature;  // The operation and the arguments that must be equal on all ranks.
};

// The first round must not be one that names a root. An exception from the work that is not an
// Error becomes `unsupported`, or one of kind `otherwise`. The transport must outlive this object.
class Collective final : public Rounds {
 public:
  // The members are the whole group, so a member's number is its position in the group.
  Collective(Transport& transport, Call call);

  // The members are this rank and the one with global rank `peer`. Throws Error (unsupported) if
  // the group has no such other rank.
  Collective(Transport& transport, Call call, int peer);

  Transport& transport() const { return transport_; }
  int me() const override { return me_; }
  const std::vector<int>& ranks() const override { return ranks_; }
  // A member's position in the group, which is how the transport addresses it.
  int position_of(int member) const { return positions_[member]; }

  void agree(const std::function<void()>& work) override { agree(work, ErrorKind::unsupported); }
  void agree(const std::function<void()>& work, ErrorKind otherwise);
  Messages all_gather(const Work& work) override;
  std::string all_reduce(const Work& work, const Combine& combine) override;
  Messages all_to_all(const std::function<Messages()>& work) override;

  // Like `all_gather`, but only member `root` gets the results. The others get an empty vector.
  std::vector<std::string> gather_to(int root, const std::function<std::string()>& work,
                                     ErrorKind otherwise = ErrorKind::unsupported);

  // Like `all_reduce`, but only member `root` gets the outcome, and the members count from it.
  std::string reduce_to(int root, const Work& work, const Combine& combine);

 private:
  struct Report;
  static constexpr int kNobody = -1;

  Report run_locally(const std::function<std::string()>& work, ErrorKind otherwise) const;
  Messages round(Report report, int root, bool to_all, const Combine& combine = {});
  void add_child(Report& report, Report child, const Combine& combine) const;
  void send(int member, const std::string& bytes) { transfer(member, bytes, kNobody); }
  std::string receive(int member) { return transfer(kNobody, {}, member); }
  // Sends to one member while it receives from another, or the same. Either may be kNobody.
  std::string transfer(int to, const std::string& bytes, int from);
  std::string with_call_name(const std::string& message) const;

  Transport& transport_;
  Call call_;
  std::vector<int> positions_;
  std::vector<int> ranks_;
  int me_ = 0;
};

}  // namespace shardproof::detail
