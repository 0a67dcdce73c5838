#include "warden/caller.h"

#include <algorithm>

#include "warden/page_cache.h"
#include "warden/peak_memory.h"

namespace harness {

std::optional<Raised> Caller::finish(const CallOptions& terms, Clock::time_point start,
                                     CallRecord& record) {
  CallAnswer answer = rank_.client().finish_call();
  const double waited = std::chrono::duration<double>(Clock::now() - start).count();
  if (answer.raised) {
    // However it is worded, an exception that took the whole timeout is a timeout.
    if (answer.raised->category == "refusal" && waited >= terms.timeout) {
      answer.raised->category = "connection";
      answer.raised->type += " once its timeout had passed";
    }
    return answer.raised;
  }
  if (terms.measure_device && !answer.extra_device_bytes) {
    throw Skipped("the rank does not measure device memory");
  }
  if (terms.busy_stream && !answer.waited_for_busy_stream) {
    throw Skipped("the rank cannot keep a stream busy");
  }
  record.waited_for_busy_stream |= answer.waited_for_busy_stream.value_or(false);
  if (!answer.changed_generators.empty()) record.changed_generators = answer.changed_generators;
  Cost& cost = record.cost;
  cost.seconds += answer.seconds.value_or(waited);
  cost.extra_device_bytes =
      std::max(cost.extra_device_bytes, answer.extra_device_bytes.value_or(0));
  cost.extra_reserved_device_bytes =
      std::max(cost.extra_reserved_device_bytes, answer.extra_reserved_device_bytes);
  return std::nullopt;
}

CallRecord Caller::make(const Step& step, const TakeStep& request,
                        const std::vector<Invocation>& calls,
                        const std::function<void()>& request_report) {
  const auto options = step.options.find(rank_.start().subject);
  CallOptions terms{
      .options = options == step.options.end() ? Node{.kind = Node::Kind::dict} : options->second,
      .timeout = timeout_ * kSubjectTimeoutFraction + step.delay_seconds(),
      .measure_device = !rank_.capabilities().own_gpu.empty() &&
                        (request.timed || step.expect.max_extra_device_memory),
      .busy_stream = step.busy_stream};
  const auto* save = std::get_if<op::Save>(&step.operation);
  const bool waits_at_once = save != nullptr && save->waits_at_once;
  const bool is_wait = std::holds_alternative<op::Wait>(step.operation);
  const auto* load = std::get_if<op::Load>(&step.operation);
  if (request.timed && load != nullptr) {
    prepare_page_cache(folder_ / load->checkpoint.value, request.cold_cache);
  }

  std::optional<PeakMemory> memory;
  if (step.fault && step.fault->rank.value == rank_.start().rank) {
    rank_.fault_injector().arm(*step.fault, step.fault->nth.value_or(request.nth));
  }
  if (save != nullptr && save->async && !waits_at_once && !calls.empty()) {
    rank_.fault_injector().hold(folder_ / save->checkpoint.value);
  }

  CallRecord record;
  bool is_requested = false;
  bool is_gated = request.timed;
  // Starts the memory measurement and the deadline, as late as possible before the first call.
  const auto begin = [&] {
    if (!memory && (request.timed || step.expect.max_extra_memory)) {
      memory.emplace(rank_.process().pid());
    }
    if (std::exchange(is_gated, false)) barrier_();
    if (is_wait && !calls.empty())
      rank_.fault_injector().release(folder_ / checkpoint_of(calls[0].call).value());
    rank_.set_deadline(timeout_ + step.delay_seconds(), step.op_name());
  };
  try {
    for (const Invocation& invocation : calls) {
      const auto* wait = std::get_if<call::Wait>(&invocation.call);
      if (wait != nullptr && deferred_.contains(wait->checkpoint)) {
        record.raised.emplace_back(deferred_.extract(wait->checkpoint).mapped());
        continue;
      }
      const Call call = with_checkpoint_in(folder_, invocation.call);
      const bool is_first = &invocation == calls.data();
      terms.gated = is_gated;
      if (terms.gated) rank_.client().start_call(call, terms);
      if (is_first) begin();
      terms.gated ? rank_.client().release_gated_call() : rank_.client().start_call(call, terms);
      const auto start = Clock::now();
      is_requested = &invocation == &calls.back() && !memory && !waits_at_once;
      if (is_requested) request_report();
      std::optional<Raised> raised = finish(terms, start, record);
      if (waits_at_once && !raised) {
        terms.gated = false;
        rank_.client().start_call(call::Wait{checkpoint_of(call).value()}, terms);
        raised = finish(terms, start, record);
      }
      record.raised.push_back(std::move(raised));
    }
  } catch (const Skipped& reason) {
    record.skipped = reason.what();
  }
  if (record.raised.empty() || is_wait) begin();
  if (const auto rise = memory ? memory->rise() : std::nullopt) {
    record.cost.has_host_peak = true;
    record.cost.extra_host_bytes = *rise;
  }
  if (request.timed) barrier_();
  if (!is_requested) request_report();
  return record;
}

}  // namespace harness
