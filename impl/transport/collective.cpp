#include "transport/collective.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <iterator>
#include <numeric>
#include <optional>
#include <tuple>
#include <utility>

#include "base/wire.h"
#include "transport/backend_error.h"
#include "transport/exchange.h"

namespace shardproof::detail {
namespace {

// Both sides must know a message's size beforehand. So a report starts with a message of fixed size
// that holds its length and, in most rounds, all of it.
struct Opening {
  uint64_t length = 0;
  std::array<char, 1016> start = {};
};

}  // namespace

// What a member knows of itself and of the members below it in the round's tree.
struct Party::Report {
  struct Failure {
    ErrorKind kind;
    int rank;
    std::string message;
  };

  int rank = 0;
  std::string signature;
  std::optional<Failure> failure;
  std::vector<std::string> results;

  void note(Failure other) {
    if (!failure || std::tie(other.kind, other.rank) < std::tie(failure->kind, failure->rank)) {
      failure = std::move(other);
    }
  }

  std::string encode(bool with_results) const {
    WireWriter out;
    out.number(rank);
    out.text(signature);
    out.number(failure.has_value());
    if (failure) {
      out.number(static_cast<int>(failure->kind));
      out.number(failure->rank);
      out.text(failure->message);
    } else if (with_results) {
      for (const std::string& result : results) out.text(result);
    }
    return out.take();
  }

  static Report decode(std::string_view bytes) {
    WireReader in(bytes);
    Report report{in.small_number(), std::string(in.text())};
    if (in.number() != 0) {
      report.failure =
          Failure{static_cast<ErrorKind>(in.number()), in.small_number(), std::string(in.text())};
    }
    while (!in.done()) report.results.emplace_back(in.text());
    return report;
  }
};

Party::Party(Transport& transport, Call call)
    : transport_(transport),
      call_(std::move(call)),
      positions_(transport.ranks.size()),
      ranks_(transport.ranks),
      me_(transport.position) {
  std::iota(positions_.begin(), positions_.end(), 0);
}

Party::Party(Transport& transport, Call call, int peer)
    : transport_(transport), call_(std::move(call)) {
  const std::vector<int>& all = transport.ranks;
  const int other = static_cast<int>(std::find(all.begin(), all.end(), peer) - all.begin());
  if (other == std::ssize(all) || other == transport.position) {
    throw Error(ErrorKind::unsupported,
                located("rank " + std::to_string(peer) + " is not another rank of the group"));
  }
  positions_ = {std::min(other, transport.position), std::max(other, transport.position)};
  ranks_ = {all[positions_[0]], all[positions_[1]]};
  me_ = other < transport.position ? 1 : 0;
}

int Party::member_of(int rank) const {
  const auto found = std::find(ranks_.begin(), ranks_.end(), rank);
  if (found == ranks_.end()) {
    throw Error(ErrorKind::unsupported, "rank " + std::to_string(rank) + " is not in the group");
  }
  return static_cast<int>(found - ranks_.begin());
}

void Party::agree(const std::function<void()>& work, ErrorKind otherwise) {
  collect(
      0,
      [&] {
        work();
        return std::string();
      },
      otherwise);
}

std::vector<std::string> Party::share(const std::function<std::string()>& work) {
  return round(run_locally(work, ErrorKind::unsupported), 0, true);
}

std::vector<std::string> Party::collect(int root, const std::function<std::string()>& work,
                                        ErrorKind otherwise) {
  return round(run_locally(work, otherwise), root, false);
}

Party::Report Party::run_locally(const std::function<std::string()>& work,
                                 ErrorKind otherwise) const {
  Report report{ranks_[me_], call_.signature};
  try {
    report.results.push_back(work());
  } catch (const Error& error) {
    report.note({error.kind(), report.rank, located(error.what())});
  } catch (const std::exception& exception) {
    report.note({otherwise, report.rank, located(first_line(exception))});
  }
  return report;
}

// Reports go up a binomial tree to the root, and the outcome comes back down it.
std::vector<std::string> Party::round(Report report, int root, bool to_all) {
  const int place = (me_ - root + size()) % size();
  const auto member_at = [&](int offset) { return (me_ + offset + size()) % size(); };
  int reach = 1;
  for (; reach < size() && (place & reach) == 0; reach *= 2) {
    if (place + reach >= size()) continue;
    Report child = Report::decode(receive(member_at(reach)));
    if (child.signature != report.signature) {
      report.note({ErrorKind::unsupported, report.rank,
                   located("this rank's call is '" + report.signature + "', but rank " +
                           std::to_string(child.rank) + "'s is '" + child.signature + "'")});
    }
    if (child.failure) report.note(std::move(*child.failure));
    std::ranges::move(child.results, std::back_inserter(report.results));
  }

  std::string outcome;
  if (place == 0) {
    outcome = report.encode(to_all);
  } else {
    send(member_at(-reach), report.encode(true));
    outcome = receive(member_at(-reach));
    report = Report::decode(outcome);
  }
  for (reach /= 2; reach > 0; reach /= 2) {
    if (place + reach < size()) send(member_at(reach), outcome);
  }

  if (report.failure) throw Error(report.failure->kind, report.failure->message);
  if (!report.results.empty()) {
    std::rotate(report.results.begin(), report.results.end() - root, report.results.end());
  }
  return std::move(report.results);
}

void Party::send(int member, const std::string& bytes) {
  Opening opening{bytes.size()};
  const size_t sent = bytes.copy(opening.start.data(), opening.start.size());
  move_bytes(member, true, reinterpret_cast<const char*>(&opening), sizeof opening);
  move_bytes(member, true, bytes.data() + sent, bytes.size() - sent);
}

std::string Party::receive(int member) {
  Opening opening;
  move_bytes(member, false, reinterpret_cast<char*>(&opening), sizeof opening);
  const size_t received = std::min<size_t>(opening.length, opening.start.size());
  std::string bytes(opening.start.data(), received);
  bytes.resize(opening.length);
  move_bytes(member, false, bytes.data() + received, bytes.size() - received);
  return bytes;
}

void Party::move_bytes(int member, bool outgoing, const char* data, size_t size) {
  if (size == 0) return;
  std::vector<Traffic> traffic(1);
  (outgoing ? traffic[0].sends : traffic[0].receives)[positions_[member]].push_back(
      row_major_view(const_cast<char*>(data), {static_cast<int64_t>(size)}, byte_dtype()));
  try {
    Exchange(transport_, std::move(traffic)).run();
  } catch (const Error& error) {
    throw Error(error.kind(), located(error.what()));
  }
}

std::string Party::located(const std::string& message) const {
  return call_.name + " on rank " + std::to_string(transport_.ranks[transport_.position]) + ": " +
         message;
}

}  // namespace shardproof::detail
