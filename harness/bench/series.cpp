#include "bench/series.h"

#include <algorithm>

#include "output/summary.h"
#include "scenario/faults.h"
#include "values/text.h"

namespace harness {
namespace {

void raise_to(std::vector<int64_t>& peaks, const Sample& sample, int64_t Cost::* field) {
  peaks.resize(sample.costs.size());
  for (size_t rank = 0; rank < peaks.size(); ++rank) {
    peaks[rank] = std::max(peaks[rank], sample.costs[rank].*field);
  }
}

// Whether the model alone can stand in for the step, in a case without jobs or faults.
bool can_be_omitted(const Step& step) {
  if (const auto* save = std::get_if<op::Save>(&step.operation)) return !save->async;
  return !step.expect.error &&
         std::set<std::string>{"gather", "local", "send", "broadcast", "consolidate", "load"}
             .contains(step.op_name);
}

// The numbers of the steps that load what the save with that number has written.
std::vector<int> loads_of(const std::vector<Step>& steps, int number) {
  const std::string& checkpoint = std::get<op::Save>(steps[number - 1].operation).checkpoint.value;
  std::vector<int> loads;
  for (int later = number + 1; later <= std::ssize(steps); ++later) {
    const auto* save = std::get_if<op::Save>(&steps[later - 1].operation);
    const auto* load = std::get_if<op::Load>(&steps[later - 1].operation);
    if (save != nullptr && save->checkpoint.value == checkpoint) break;
    if (load != nullptr && load->checkpoint.value == checkpoint) loads.push_back(later);
  }
  return loads;
}

}  // namespace

Series::Series(SubjectProgram subject, const SelectedCase& selected,
               const std::vector<Payload>& payloads, bool omits_failed_steps)
    : subject_(std::move(subject)), selected_(selected), payloads_(payloads) {
  Case scenario = selected.file->scenario.make_case(selected.index);
  omits_failed_steps_ = omits_failed_steps && scenario.jobs.empty() &&
                        std::ranges::none_of(scenario.steps, &Step::is_disrupted);
  steps_ = std::move(scenario.steps);
}

void Series::repeat(Runner& runner, bool cold_cache) {
  last_ = runner.run(selected_, subject_, omitted_);
  while (omit(last_.stopped_at)) {
    causes_.push_back(last_);
    last_ = runner.run(selected_, subject_, omitted_);
  }
  add_samples(cold_cache);
}

// Returns whether that has changed anything.
bool Series::omit(int step) {
  if (!omits_failed_steps_ || step == 0 || !can_be_omitted(steps_[step - 1])) return false;
  if (steps_[step - 1].op_name == "save") {
    for (const int load : loads_of(steps_, step)) omitted_.insert(load);
  }
  return omitted_.insert(step).second;
}

void Series::add_samples(bool cold_cache) {
  for (const Sample& sample : last_.samples) {
    const Payload& payload = *std::ranges::find(payloads_, sample.step, &Payload::step);
    const Measurement first{.payload = payload,
                            .subject = sample.subject,
                            .shared_gpu = last_.gpu.shared,
                            .stand_in = last_.gpu.stand_in};
    Measurement& measurement = by_step_.try_emplace(sample.step, first).first->second;
    if (payload.floor == Floor::read) measurement.cache = cold_cache ? "cold" : "warm";
    measurement.seconds.push_back(sample.slowest());
    if (std::ranges::all_of(sample.costs, &Cost::has_host_peak)) {
      raise_to(measurement.extra_host_bytes, sample, &Cost::extra_host_bytes);
    }
    if (last_.gpu.name.empty()) continue;
    raise_to(measurement.extra_device_bytes, sample, &Cost::extra_device_bytes);
    raise_to(measurement.extra_reserved_device_bytes, sample, &Cost::extra_reserved_device_bytes);
  }
}

bool Series::has_failed() const {
  return last_.verdict != Verdict::pass && last_.verdict != Verdict::skip;
}

// For a save, or for the wait of one.
bool Series::was_loaded(int step) const {
  for (const auto& [save, wait] : waits_of_saves(steps_)) {
    if (static_cast<int>(wait) + 1 == step) return was_loaded(static_cast<int>(save) + 1);
  }
  const std::vector<int> loads = loads_of(steps_, step);
  return !loads.empty() && !omitted_.contains(loads[0]) && loads[0] <= last_.steps_passed;
}

std::vector<Measurement> Series::measurements() const {
  std::vector<Measurement> earned;
  if (has_failed()) return earned;
  for (const auto& [step, measurement] : by_step_) {
    const bool saves = measurement.payload.op == "save" || measurement.payload.op == "wait";
    if (!omitted_.contains(step) && (!saves || was_loaded(step))) earned.push_back(measurement);
  }
  return earned;
}

PeerResult Series::summary() const {
  std::vector<std::string> messages;
  messages.reserve(causes_.size() + 1);
  for (const CaseResult& cause : causes_) messages.push_back(message_of(cause));
  if (last_.verdict != Verdict::pass) messages.push_back(message_of(last_));
  return {subject_.name, last_.versions, causes_.empty() ? last_.verdict : causes_[0].verdict,
          join(messages, "\n")};
}

}  // namespace harness
