#include "warden/saboteur.h"

#include <fmt/format.h>
#include <sys/socket.h>

#include <csignal>
#include <filesystem>
#include <thread>

namespace harness {
namespace {

using Action = Fault::Action;
using Point = Fault::Point;

constexpr int kTickMilliseconds = 20;

bool is_within(const std::string& path, const std::string& folder) {
  return path == folder || path.starts_with(folder + "/");
}

bool counts(const Fault& fault, const FileCall& call) {
  if (call.is_idle) return false;
  if (fault.at != Point::any) return fault.at == call.point;
  return call.point != Point::remove || !fault.fails_call();  // Removing needs no room.
}

}  // namespace

Saboteur::Saboteur(Child& rank, const FileCalls* calls) : rank_(rank), calls_(calls) {
  if (calls_ != nullptr) std::thread([this] { serve(); }).detach();
}

void Saboteur::arm(const Fault& fault, int64_t nth, const std::string& folder) {
  {
    const std::scoped_lock lock(mutex_);
    fault_ = fault;
    nth_ = nth;
    seen_ = 0;
    folder_ = std::filesystem::weakly_canonical(folder);
    if (fault.at != Point::start) return;
    strike("the start of the step");
  }
  std::this_thread::sleep_for(std::chrono::duration<double>(fault.delay_seconds));
}

std::string Saboteur::disarm() {
  const std::scoped_lock lock(mutex_);
  fault_.reset();
  return std::exchange(struck_, "");
}

void Saboteur::hold(const std::string& checkpoint) {
  const std::scoped_lock lock(mutex_);
  held_path_ = std::filesystem::weakly_canonical(checkpoint);
}

void Saboteur::release() {
  const std::scoped_lock lock(mutex_);
  held_path_.clear();
  resume_held();
}

void Saboteur::relent_after(std::optional<double> seconds) {
  const std::scoped_lock lock(mutex_);
  patience_ = seconds;
  relent_at_.reset();
}

void Saboteur::serve() {
  while (true) {
    const std::optional<FileCall> call = calls_->next(kTickMilliseconds);
    const std::scoped_lock lock(mutex_);
    if (call) held_.push_back(*call);
    resume_held();
    if (!held_.empty() && patience_ && !relent_at_) relent_at_ = seconds_from_now(*patience_);
    while (!delayed_.empty() && delayed_.front().second <= Clock::now()) {
      calls_->proceed(delayed_.front().first);
      delayed_.pop_front();
    }
  }
}

bool Saboteur::is_held(const FileCall& call) const {
  return !held_path_.empty() && call.path.starts_with(held_path_) && call.thread != rank_.pid() &&
         (!relent_at_ || Clock::now() < *relent_at_);
}

void Saboteur::resume_held() {
  held_.remove_if([this](const FileCall& call) {
    if (is_held(call)) return false;
    decide(call);
    return true;
  });
}

void Saboteur::decide(const FileCall& call) {
  if (!fault_ || !is_within(call.path, folder_) || !counts(*fault_, call) || ++seen_ < nth_) {
    calls_->proceed(call);
    return;
  }
  const bool is_first = seen_ == nth_;
  if (is_first) {
    const std::string file = std::filesystem::path(call.path).lexically_relative(folder_);
    const char* kind = Fault::kPoints[static_cast<size_t>(call.point)];
    strike(fault_->at == Point::any ? fmt::format("file call {} ({} {})", nth_, kind, file)
                                    : fmt::format("{} {} ({})", kind, nth_, file));
  }
  if (fault_->ends_rank()) return;
  if (fault_->action == Action::enospc) {
    calls_->fail(call, ENOSPC);  // The disk stays full for the rest of the step.
  } else if (!is_first) {
    calls_->proceed(call);
  } else if (fault_->action == Action::eio) {
    calls_->fail(call, EIO);
  } else {
    delayed_.emplace_back(call, seconds_from_now(fault_->delay_seconds));
  }
}

void Saboteur::strike(const std::string& place) {
  static constexpr std::array kDeeds = {"was delayed", "was killed", "was stopped",
                                        "found the disk full", "got an I/O error"};
  const Fault& fault = fault_.value();
  struck_ = fmt::format("{} at {}", kDeeds[static_cast<size_t>(fault.action)], place);
  if (!fault.ends_rank()) return;
  rank_.signal(fault.action == Action::kill ? SIGKILL : SIGSTOP);
  // A stopped rank would keep the warden waiting.
  ::shutdown(rank_.channel().descriptor(), SHUT_RDWR);
}

}  // namespace harness
