#include "supervisor/parallel_run.h"

#include <atomic>
#include <future>
#include <thread>

namespace harness {

void run_cases(const CaseRunner& runner, const std::vector<SelectedCase>& cases, size_t jobs,
               const CaseObserver& observer) {
  // A result stays unset if its case was not started because another had thrown.
  std::vector<std::promise<std::optional<CaseResult>>> promises(cases.size());
  std::vector<std::future<std::optional<CaseResult>>> results;
  results.reserve(cases.size());
  for (auto& promise : promises) results.push_back(promise.get_future());

  std::atomic<size_t> next = 0;
  std::atomic<bool> has_failed = false;
  const auto work = [&](const std::stop_token& stop) {
    CaseRunner own = runner.sibling();
    for (size_t index = next++; index < cases.size(); index = next++) {
      try {
        const bool is_wanted = !has_failed && !stop.stop_requested();
        promises[index].set_value(is_wanted ? std::optional(own.run(cases[index])) : std::nullopt);
      } catch (...) {
        has_failed = true;
        promises[index].set_exception(std::current_exception());
      }
    }
  };
  std::vector<std::jthread> threads;
  while (threads.size() < std::min(jobs, cases.size())) threads.emplace_back(work);

  std::exception_ptr first_error;
  for (size_t index = 0; index < cases.size(); ++index) {
    try {
      if (!first_error) observer.awaited(cases[index]);
      if (auto result = results[index].get()) observer.finished(cases[index], std::move(*result));
    } catch (...) {
      has_failed = true;
      if (!first_error) first_error = std::current_exception();
    }
  }
  if (first_error) std::rethrow_exception(first_error);
}

}  // namespace harness
