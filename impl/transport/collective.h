// The ranks of one operation, and the rounds in which they agree that it may go on.
//
// Every member makes the same rounds in the same order, and the first is `share` or `agree`. Each
// round runs some local work. If that throws on any member, the round throws the same Error on
// all: the one whose kind takes precedence, and of those the lowest rank's.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "shardproof/error.h"
#include "transport/transport.h"

namespace shardproof::detail {

struct Call {
  std::string name;       // Of the public function, for messages.
  std::string signature;  // What the members' calls must have in common.
};

class Party {
 public:
  // The whole group. Its members are numbered by their positions.
  Party(Transport& transport, Call call);

  // This rank and the one with global rank `peer`. Throws Error if there is no such other rank.
  Party(Transport& transport, Call call, int peer);

  Transport& transport() const { return transport_; }
  int size() const { return static_cast<int>(ranks_.size()); }
  int me() const { return me_; }
  const std::vector<int>& ranks() const { return ranks_; }  // Global, by member.
  int position_of(int member) const { return positions_[member]; }

  // Throws Error (unsupported) if no member has that global rank.
  int member_of(int rank) const;

  // An exception that is not an Error becomes one of kind `otherwise`.
  void agree(const std::function<void()>& work, ErrorKind otherwise = ErrorKind::unsupported);

  // Returns what the work returned on each member.
  std::vector<std::string> share(const std::function<std::string()>& work);

  // The same on `root`; the others get nothing.
  std::vector<std::string> collect(int root, const std::function<std::string()>& work,
                                   ErrorKind otherwise = ErrorKind::unsupported);

 private:
  struct Report;

  Report run_locally(const std::function<std::string()>& work, ErrorKind otherwise) const;
  std::vector<std::string> round(Report report, int root, bool to_all);
  void send(int member, const std::string& bytes);
  std::string receive(int member);
  void move_bytes(int member, bool outgoing, const char* data, size_t size);
  std::string located(const std::string& message) const;

  Transport& transport_;
  Call call_;
  std::vector<int> positions_;
  std::vector<int> ranks_;
  int me_ = 0;
};

}  // namespace shardproof::detail
