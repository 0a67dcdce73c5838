// Implements save and save_async, by unpacking the state for a SaveJob.
#include <exception>
#include <memory>
#include <system_error>
#include <utility>

#include "ops/checkpoint.h"
#include "ops/save_job.h"
#include "plan/per_rank.h"
#include "tensor/unpacked_state.h"

namespace shardproof {
namespace detail {
namespace {

// Unpacks the state into `own`, which the job refers to until `run` or `start` has returned.
std::unique_ptr<SaveJob> plan_job(const char* call, const State& state, UnpackedState& own,
                                  const Folder& folder, const Group& group,
                                  const SaveOptions& options, int64_t window_chunks) {
  const SaveRequest request{options.replicas_from, options.key_rule == KeyRule::torch_2_3,
                            options.keep_per_rank};
  const auto describe = [&]() -> const Manifest& {
    own = UnpackedState(state);
    own.prepare_all(group.transport().timeout);
    PerRankSplitter(own.manifest(), options.keep_per_rank).run(group.transport().position);
    return own.manifest();
  };
  return plan_save_job(group.transport(), call, folder, request, own.views(), describe,
                       window_chunks);
}

class StartedSave final : public AsyncSave {
 public:
  StartedSave(Group group, std::unique_ptr<SaveJob> job)
      : group_(std::move(group)), job_(std::move(job)) {}

  void wait() override { wait_on(group_); }

  void wait_on(const Group& group) override {
    if (group.ranks() != group_.ranks()) {
      throw Error(ErrorKind::unsupported, "wait: the group has other ranks than the save's");
    }
    if (const std::unique_ptr<SaveJob> job = std::move(job_)) {
      try {
        job->finish(group.transport());
      } catch (...) {
        failure_ = std::current_exception();
      }
    }
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  Group group_;  // Keeps the job's transport alive.
  std::unique_ptr<SaveJob> job_;
  std::exception_ptr failure_;
};

}  // namespace

void save_to(const State& state, const Folder& folder, const Group& group,
             const SaveOptions& options, int64_t window_chunks) {
  UnpackedState own;
  plan_job("save", state, own, folder, group, options, window_chunks)->run();
}

std::unique_ptr<AsyncSave> save_async_to(const State& state, const Folder& folder,
                                         const Group& group, const SaveOptions& options,
                                         int64_t window_chunks) {
  UnpackedState own;
  std::unique_ptr<SaveJob> job =
      plan_job("save_async", state, own, folder, group, options, window_chunks);
  job->start();
  return std::make_unique<StartedSave>(group, std::move(job));
}

}  // namespace detail

AsyncSave::~AsyncSave() = default;

void save(const State& state, const std::filesystem::path& folder, const Group& group,
          const SaveOptions& options) {
  detail::save_to(state, {detail::native_file_system(), folder}, group, options);
}

std::unique_ptr<AsyncSave> save_async(const State& state, const std::filesystem::path& folder,
                                      const Group& group, const SaveOptions& options) {
  std::error_code error;  // The working directory may change before the files are written.
  const std::filesystem::path fixed = std::filesystem::absolute(folder, error);
  return detail::save_async_to(state, {detail::native_file_system(), error ? folder : fixed}, group,
                               options);
}

}  // namespace shardproof
