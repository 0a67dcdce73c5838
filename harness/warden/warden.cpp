#include "warden/warden.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/mman.h>

#include <atomic>
#include <csignal>
#include <iostream>
#include <mutex>
#include <thread>

#include "network/tcp.h"
#include "scenario/scenario.h"
#include "warden/case_keeper.h"
#include "warden/stacks.h"

namespace harness {
namespace {

using Status = Outcome::Status;

constexpr double kSecondsToExit = 2;  // For a rank that has closed its socket.

std::atomic<pid_t> rank_group = 0;

// Launchers end their tasks with a signal.
extern "C" void end_with_rank(int signal) {
  if (rank_group != 0) ::kill(-rank_group, SIGKILL);
  ::_exit(128 + signal);
}

class Warden {
 public:
  explicit Warden(Channel& supervisor) : supervisor_(supervisor) {}

  // Whatever becomes of the rank, the answer is an outcome.
  Outcome serve(const Request& request) {
    // Once an operation has run, a rank that dies or hangs does so on the subject's account.
    const bool in_step =
        std::holds_alternative<TakeStep>(request) || std::holds_alternative<EndCase>(request);
    try {
      return std::visit([this](const auto& each) { return handle(each); }, request);
    } catch (const Skipped& reason) {
      return {Status::skip, reason.what()};
    } catch (const Crashed& cause) {
      return {in_step ? Status::crash : Status::fault, cause.what()};
    } catch (const ChannelTimeout&) {
      if (!started_) return {Status::fault, "did not answer; is it a shardproof subject?"};
      return {.status = in_step ? Status::hang : Status::fault,
              .message = "did not finish " + rank().awaited(),
              .struck = rank().saboteur().disarm(),
              .stacks = rank().capabilities().shows_stacks
                            ? fetch_stacks(rank().process().pid(), rank().start())
                            : ""};
    } catch (const ChannelClosed&) {
      return {.status = in_step ? Status::crash : Status::fault,
              .message = rank().process().wait(kSecondsToExit).value_or("closed its socket") +
                         (started_ ? "" : " before it was ready"),
              .struck = rank().saboteur().disarm()};
    } catch (const std::exception& error) {
      return {Status::fault, error.what()};
    }
  }

  // Either thread may get here first; the other waits for the end.
  [[noreturn]] void finish() {
    finishing_.lock();
    if (rank_) {
      rank_->process().signal(SIGKILL);
      rank_group = 0;
      rank_->process().kill();
      // LLVM's OpenMP runtime removes this only at an orderly exit.
      ::shm_unlink(
          fmt::format("__KMP_REGISTERED_LIB_{}_{}", rank_->process().pid(), ::getuid()).c_str());
    }
    ::_exit(0);
  }

 private:
  RunningRank& rank() { return rank_.value(); }

  Outcome handle(const StartRank& start) {
    rank_group = rank_.emplace(start).process().pid();
    std::thread([this] {
      pollfd hang_up{supervisor_.descriptor(), POLLRDHUP, 0};
      while (::poll(&hang_up, 1, -1) < 0) continue;
      finish();
    }).detach();
    const char* chosen = std::getenv("GLOO_SOCKET_IFNAME");
    rank().greet(
        chosen != nullptr && *chosen != '\0' ? chosen : interface_of(supervisor_.descriptor()),
        [this](const std::string& own) { return wait_at_gate({.shared = own}).shared; });
    started_ = true;
    return {.capabilities = rank().capabilities()};
  }

  Outcome handle(const BeginCase& begin) {
    if (!scenario_ || scenario_->name() != begin.scenario_name ||
        scenario_->source() != begin.source || scenario_->extras().trees != begin.trees) {
      scenario_.emplace(begin.scenario_name, begin.source,
                        Scenario::Extras{begin.reads_back, begin.trees});
    }
    keeper_.emplace(rank(), with_control(scenario_->make_case(begin.index), begin.control), begin,
                    [this](std::vector<Glimpse> own) {
                      return wait_at_gate({.glimpses = std::move(own)}).glimpses;
                    });
    patience_ = begin.patience;
    set_link_patience(supervisor_.descriptor(), keeper_->timeout() * kSubjectsShare);
    keeper_->begin();
    return {};
  }

  Outcome handle(const TakeStep& step) { return keeper_.value().take_step(step); }

  static Outcome handle(const PassGate& /*pass*/) { throw std::logic_error("not at a gate"); }

  Outcome handle(const EndCase& /*end*/) {
    keeper_.reset();
    set_link_patience(supervisor_.descriptor(), kIdleLinkPatience);
    rank().allow(patience_, "dropping its states");
    rank().client().drop_all();
    return {};
  }

  PassGate wait_at_gate(Outcome brought) {
    brought.at_gate = true;
    send(supervisor_, brought);
    return std::get<PassGate>(receive_request(supervisor_));
  }

  Channel& supervisor_;
  std::optional<RunningRank> rank_;
  bool started_ = false;
  std::optional<Scenario> scenario_;
  std::optional<CaseKeeper> keeper_;
  double patience_ = 0;
  std::mutex finishing_;
};

}  // namespace

void run_warden(Descriptor socket) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, end_with_rank);
  Channel supervisor(std::move(socket));
  Warden warden(supervisor);
  try {
    while (true) send(supervisor, warden.serve(receive_request(supervisor)));
  } catch (const ChannelClosed&) {
    warden.finish();
  } catch (const std::exception& error) {
    std::cerr << "shardproof warden: " << error.what() << '\n';
    warden.finish();
  }
}

}  // namespace harness
