#include "transport/collective.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <iterator>
#include <numeric>
#include <optional>
#include <span>
#include <string_view>
#include <tuple>
#include <utility>

#include "base/wire.h"
#include "plan/router.h"
#include "transport/backend_error.h"
#include "transport/exchange.h"

namespace shardproof::detail {
namespace {

// A receiver must know a message's size beforehand. So each report starts with this message of
// fixed size, which holds the report's length and, in most rounds, all of its bytes.
struct ReportHeader {
  uint64_t length = 0;
  std::array<char, 1016> start = {};
};

}  // namespace

// The outcome of a round's work on one member and on the members below it in the round's tree.
struct Collective::Report {
  struct Failure {
    ErrorKind kind;
    int rank;
    std::string message;
  };

  int rank = 0;
  std::string signature;
  std::optional<Failure> failure;
  std::vector<std::string> results;

  void add_failure(Failure other) {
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

Collective::Collective(Transport& transport, Call call)
    : transport_(transport),
      call_(std::move(call)),
      positions_(transport.ranks.size()),
      ranks_(transport.ranks),
      me_(transport.position) {
  std::iota(positions_.begin(), positions_.end(), 0);
}

Collective::Collective(Transport& transport, Call call, int peer)
    : transport_(transport), call_(std::move(call)) {
  const std::vector<int>& all = transport.ranks;
  const int other = static_cast<int>(std::find(all.begin(), all.end(), peer) - all.begin());
  if (other == std::ssize(all) || other == transport.position) {
    throw Error(ErrorKind::unsupported, with_call_name("rank " + std::to_string(peer) +
                                                       " is not another rank of the group"));
  }
  positions_ = {std::min(other, transport.position), std::max(other, transport.position)};
  ranks_ = {all[positions_[0]], all[positions_[1]]};
  me_ = other < transport.position ? 1 : 0;
}

void Collective::agree(const std::function<void()>& work, ErrorKind otherwise) {
  gather_to(
      0,
      [&] {
        work();
        return std::string();
      },
      otherwise);
}

std::vector<std::string> Collective::all_gather(const std::function<std::string()>& work) {
  return round(run_locally(work, ErrorKind::unsupported), 0, true);
}

std::vector<std::string> Collective::gather_to(int root, const std::function<std::string()>& work,
                                               ErrorKind otherwise) {
  return round(run_locally(work, otherwise), root, false);
}

std::string Collective::all_reduce(const Work& work, const Combine& combine) {
  return std::move(round(run_locally(work, ErrorKind::unsupported), 0, true, combine).at(0));
}

std::string Collective::reduce_to(int root, const Work& work, const Combine& combine) {
  Messages outcome = round(run_locally(work, ErrorKind::unsupported), root, false, combine);
  return me_ == root ? std::move(outcome.at(0)) : "";
}

Rounds::Messages Collective::all_to_all(const std::function<Messages()>& work) {
  std::optional<Router> router;
  agree([&] { router.emplace(me_, work()); });
  for (int distance = 1; distance < size(); distance *= 2) {
    router->accept(distance, transfer((me_ + distance) % size(), router->bundle(distance),
                                      (me_ - distance + size()) % size()));
  }
  return router->take();
}

Collective::Report Collective::run_locally(const std::function<std::string()>& work,
                                           ErrorKind otherwise) const {
  Report report{ranks_[me_], call_.signature};
  try {
    report.results.push_back(work());
  } catch (const Error& error) {
    report.add_failure({error.kind(), report.rank, with_call_name(error.what())});
  } catch (const std::exception& exception) {
    report.add_failure({otherwise, report.rank, with_call_name(first_line(exception))});
  }
  return report;
}

void Collective::add_child(Report& report, Report child, const Combine& combine) const {
  if (child.signature != report.signature) {
    report.add_failure(
        {ErrorKind::unsupported, report.rank,
         with_call_name("this rank's call is '" + report.signature + "', but rank " +
                        std::to_string(child.rank) + "'s is '" + child.signature + "'")});
  }
  if (child.failure) report.add_failure(std::move(*child.failure));
  if (report.failure) return;
  if (combine) {
    report = run_locally([&] { return combine(report.results.at(0), child.results.at(0)); },
                         ErrorKind::unsupported);
  } else {
    std::ranges::move(child.results, std::back_inserter(report.results));
  }
}

// Reports go up a binomial tree to the root, and the outcome comes back down it.
Rounds::Messages Collective::round(Report report, int root, bool to_all, const Combine& combine) {
  const int tree_index = (me_ - root + size()) % size();
  const auto member_at = [&](int offset) { return (me_ + offset + size()) % size(); };
  int distance = 1;
  for (; distance < size() && (tree_index & distance) == 0; distance *= 2) {
    if (tree_index + distance >= size()) continue;
    add_child(report, Report::decode(receive(member_at(distance))), combine);
  }

  std::string outcome;
  if (tree_index == 0) {
    outcome = report.encode(to_all);
  } else {
    send(member_at(-distance), report.encode(true));
    outcome = receive(member_at(-distance));
    report = Report::decode(outcome);
  }
  for (distance /= 2; distance > 0; distance /= 2) {
    if (tree_index + distance < size()) send(member_at(distance), outcome);
  }

  if (report.failure) throw Error(report.failure->kind, report.failure->message);
  if (!combine && !report.results.empty()) {
    std::rotate(report.results.begin(), report.results.end() - root, report.results.end());
  }
  return std::move(report.results);
}

std::string Collective::transfer(int to, const std::string& bytes, int from) {
  const auto move = [&](std::string_view out, std::span<char> in) {
    const auto view = [](const char* data, int64_t size) {
      return row_major_view(const_cast<char*>(data), Shape{size}, byte_dtype());
    };
    std::vector<Traffic> traffic(1);
    if (to != kNobody && !out.empty()) {
      traffic[0].sends[positions_[to]].push_back(view(out.data(), std::ssize(out)));
    }
    if (from != kNobody && !in.empty()) {
      traffic[0].receives[positions_[from]].push_back(view(in.data(), std::ssize(in)));
    }
    if (traffic[0].sends.empty() && traffic[0].receives.empty()) return;
    try {
      Exchange(transport_, std::move(traffic)).run();
    } catch (const Error& error) {
      throw Error(error.kind(), with_call_name(error.what()));
    }
  };

  ReportHeader outgoing{bytes.size()};
  ReportHeader incoming;
  const size_t sent = bytes.copy(outgoing.start.data(), outgoing.start.size());
  move({reinterpret_cast<const char*>(&outgoing), sizeof outgoing},
       {reinterpret_cast<char*>(&incoming), sizeof incoming});
  const size_t received = std::min<size_t>(incoming.length, incoming.start.size());
  std::string result(incoming.start.data(), received);
  result.resize(incoming.length);
  move(std::string_view(bytes).substr(sent), std::span(result).subspan(received));
  return result;
}

std::string Collective::with_call_name(const std::string& message) const {
  return call_.name + " on rank " + std::to_string(transport_.ranks[transport_.position]) + ": " +
         message;
}

}  // namespace shardproof::detail
