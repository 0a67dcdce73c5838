#include "warden/warden.h"

#include <poll.h>

#include <iostream>
#include <mutex>
#include <thread>

#include "scenario/scenario.h"
#include "warden/case_keeper.h"

namespace harness {
namespace {

using Status = Outcome::Status;

constexpr double kSecondsToStart = 120;
constexpr double kSecondsToExit = 2;  // For a rank that has closed its socket.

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
    } catch (const ChannelTimeout&) {
      return {in_step ? Status::hang : Status::fault,
              keeper_    ? "did not finish " + keeper_->awaited()
              : started_ ? "did not finish dropping its states"
                         : "did not answer; is it a shardproof subject?"};
    } catch (const ChannelClosed&) {
      return {in_step ? Status::crash : Status::fault,
              rank_->wait(kSecondsToExit).value_or("closed its socket") +
                  (started_ ? "" : " before it was ready")};
    } catch (const std::exception& error) {
      return {Status::fault, error.what()};
    }
  }

  // Either thread may get here first; the other waits for the end.
  [[noreturn]] void finish() {
    finishing_.lock();
    if (rank_) rank_->kill();
    ::_exit(0);
  }

 private:
  Outcome handle(const StartRank& start) {
    start_ = start;
    rank_.emplace(ChildOptions{start.command, start.environment, std::nullopt, true});
    std::thread([this] {
      pollfd hang_up{supervisor_.descriptor(), POLLRDHUP, 0};
      TEMP_FAILURE_RETRY(::poll(&hang_up, 1, -1));
      finish();
    }).detach();
    rank_->channel().set_deadline(seconds_from_now(kSecondsToStart));
    capabilities_ = RankClient(rank_->channel()).hello(start_);
    started_ = true;
    return {.capabilities = capabilities_};
  }

  Outcome handle(const BeginCase& begin) {
    if (!scenario_ || scenario_->name() != begin.scenario_name ||
        scenario_->source() != begin.source) {
      scenario_.emplace(begin.scenario_name, begin.source);
    }
    keeper_.emplace(*rank_, start_, capabilities_, scenario_->make_case(begin.index), begin);
    patience_ = begin.patience;
    keeper_->begin();
    return {};
  }

  Outcome handle(const TakeStep& /*step*/) { return keeper_.value().take_step(); }

  Outcome handle(const EndCase& /*end*/) {
    keeper_.reset();
    rank_->channel().set_deadline(seconds_from_now(patience_));
    RankClient(rank_->channel()).drop_all();
    return {};
  }

  Channel& supervisor_;
  StartRank start_;
  std::optional<Child> rank_;
  bool started_ = false;
  Capabilities capabilities_;
  std::optional<Scenario> scenario_;
  std::optional<CaseKeeper> keeper_;
  double patience_ = kSecondsToStart;
  std::mutex finishing_;
};

}  // namespace

void run_warden() {
  Channel supervisor(inherited_socket());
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
