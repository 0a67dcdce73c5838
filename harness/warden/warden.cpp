#include "warden/warden.h"

#include <poll.h>

#include <atomic>
#include <csignal>
#include <iostream>
#include <mutex>
#include <nlohmann/json.hpp>
#include <thread>

#include "network/tcp.h"
#include "scenario/scenario.h"
#include "warden/case_driver.h"
#include "warden/stacks.h"

namespace harness {
namespace {

using Status = Outcome::Status;

// How long to wait for the exit status of a rank that has closed its socket.
constexpr double kSecondsToExit = 2;

// The rank's process group, for the signal handler. It is 0 while there is no rank.
std::atomic<pid_t> rank_group = 0;

// Launchers end their tasks with a signal. This handler makes sure that the rank ends too.
extern "C" void end_with_rank(int signal) {
  if (rank_group != 0) ::kill(-rank_group, SIGKILL);
  ::_exit(128 + signal);
}

class Warden {
 public:
  Warden(Channel& supervisor, std::optional<ForkedChild> forked)
      : supervisor_(supervisor), forked_(forked) {}

  // Handles one request. A failure of the rank becomes an Outcome, so there is always a reply.
  Reply serve(const Request& request) {
    // Once an operation has run, a rank that dies or hangs is the subject's failure. Before that it
    // is the harness's.
    const bool in_step =
        std::holds_alternative<TakeStep>(request) || std::holds_alternative<EndCase>(request);
    try {
      return std::visit([this](const auto& each) -> Reply { return handle(each); }, request);
    } catch (const Skipped& reason) {
      return Outcome{Status::skip, reason.what()};
    } catch (const Crashed& cause) {
      return Outcome{in_step ? Status::crash : Status::harness_error, cause.what()};
    } catch (const ChannelTimeout&) {
      if (!started_)
        return Outcome{Status::harness_error, "did not answer; is it a shardproof subject?"};
      return Outcome{.status = in_step ? Status::hang : Status::harness_error,
                     .message = "did not finish " + rank().awaited(),
                     .injected = rank().fault_injector().disarm(),
                     .stacks = rank().capabilities().shows_stacks
                                   ? fetch_stacks(rank().process().pid(), rank().start())
                                   : ""};
    } catch (const ChannelClosed&) {
      return Outcome{
          .status = in_step ? Status::crash : Status::harness_error,
          .message = rank().process().wait(kSecondsToExit).value_or("closed its socket") +
                     (started_ ? "" : " before it was ready"),
          .injected = rank().fault_injector().disarm()};
    } catch (const std::exception& error) {
      return Outcome{Status::harness_error, error.what()};
    }
  }

  // Kills the rank and exits. Both the main thread and the thread that watches the supervisor may
  // call this. The mutex is never unlocked, so the second to arrive blocks until the process ends.
  [[noreturn]] void finish() {
    finishing_.lock();
    if (rank_) {
      rank_->process().signal(SIGKILL);
      rank_group = 0;
      rank_->process().kill();
    }
    ::_exit(0);
  }

 private:
  RunningRank& rank() { return rank_.value(); }

  RankReady handle(const StartRank& start) {
    rank_group = rank_.emplace(start, forked_).process().pid();
    std::thread([this] {
      pollfd hang_up{supervisor_.descriptor(), POLLRDHUP, 0};
      while (::poll(&hang_up, 1, -1) < 0) continue;
      finish();
    }).detach();
    const char* chosen = std::getenv("GLOO_SOCKET_IFNAME");
    rank().handshake(
        chosen != nullptr && *chosen != '\0' ? chosen : interface_of(supervisor_.descriptor()),
        [this](const std::string& own) { return wait_at_barrier({.shared = own}).shared; });
    started_ = true;
    return {rank().capabilities()};
  }

  Outcome handle(const BeginCase& begin) {
    if (!scenario_ || scenario_->name() != begin.scenario_name ||
        scenario_->source() != begin.source || scenario_->extras().trees != begin.trees) {
      scenario_.emplace(begin.scenario_name, begin.source,
                        Scenario::Extras{begin.reads_back, begin.trees});
    }
    driver_.emplace(rank(), with_control(scenario_->make_case(begin.index), begin.control), begin,
                    [this](std::vector<ReportedBytes> own) {
                      return wait_at_barrier({.trained_bytes = std::move(own)}).trained_bytes;
                    });
    setup_timeout_ = begin.setup_timeout;
    set_silence_timeout(supervisor_.descriptor(), driver_->timeout() * kSubjectTimeoutFraction);
    driver_->begin();
    return {};
  }

  Outcome handle(const TakeStep& step) { return driver_.value().take_step(step); }

  static Outcome handle(const PassBarrier& /*pass*/) { throw std::logic_error("not at a barrier"); }

  Outcome handle(const EndCase& /*end*/) {
    driver_.reset();
    set_silence_timeout(supervisor_.descriptor(), kIdleSilenceTimeout);
    rank().set_deadline(setup_timeout_, "dropping its states");
    rank().client().drop_all();
    return {};
  }

  PassBarrier wait_at_barrier(AtBarrier arrival) {
    send(supervisor_, Reply(std::move(arrival)));
    return std::get<PassBarrier>(receive_request(supervisor_));
  }

  Channel& supervisor_;
  std::optional<ForkedChild> forked_;
  std::optional<RunningRank> rank_;
  bool started_ = false;
  std::optional<Scenario> scenario_;
  std::optional<CaseDriver> driver_;
  double setup_timeout_ = 60;  // Until a case sets it: a case may be skipped before it begins.
  std::mutex finishing_;
};

}  // namespace

void run_warden(Descriptor socket, std::optional<ForkedChild> forked) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, end_with_rank);
  if (forked) remove_openmp_registration(::getpid());  // It was a copy of the fork server.
  Channel supervisor(std::move(socket));
  Warden warden(supervisor, forked);
  try {
    // ForkServer::fork_warden waits for this message to know that the warden has started.
    if (forked) supervisor.send(Json::object());
    while (true) send(supervisor, warden.serve(receive_request(supervisor)));
  } catch (const ChannelClosed&) {
    warden.finish();
  } catch (const std::exception& error) {
    std::cerr << "shardproof warden: " << error.what() << '\n';
    warden.finish();
  }
}

}  // namespace harness
