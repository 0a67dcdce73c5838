#include "bench/series.h"

#include <algorithm>

#include "results/summary.h"
#include "scenario/parse_fault.h"
#include "values/text.h"

namespace harness {
namespace {

// Raises each rank's entry of `peaks` to that rank's `field` in `sample`, if that is higher.
void update_peaks(std::vector<int64_t>& peaks, const Sample& sample, int64_t Cost::* field) {
  peaks.resize(sample.costs.size());
  for (size_t rank = 0; rank < peaks.size(); ++rank) {
    peaks[rank] = std::max(peaks[rank], sample.costs[rank].*field);
  }
}

// Returns whether the warden can produce the step's result from the model alone, without calling
// the subject. This assumes a case without jobs or faults.
bool can_be_omitted(const Step& step) {
  if (const auto* save = std::get_if<op::Save>(&step.operation)) return !save->async;
  return !step.expect.error && info_of(step.operation).performer == Performer::subject &&
         !std::holds_alternative<op::Wait>(step.operation);
}

// Returns the numbers of the steps that load what the save at step `number` has written. Step
// numbers count from 1.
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

void Series::repeat(CaseRunner& runner, bool cold_cache) {
  last_ = runner.run(selected_, subject_, omitted_);
  while (omit(last_.stopped_at_step)) {
    omission_causes_.push_back(last_);
    last_ = runner.run(selected_, subject_, omitted_);
  }
  add_samples(cold_cache);
}

// Omits `step` from later runs if that is allowed; omitting a save also omits the loads that read
// it. Returns true if the step is newly omitted, so that the case is worth running again.
bool Series::omit(int step) {
  if (!omits_failed_steps_ || step == 0 || !can_be_omitted(steps_[step - 1])) return false;
  if (std::holds_alternative<op::Save>(steps_[step - 1].operation)) {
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
      update_peaks(measurement.extra_host_bytes, sample, &Cost::extra_host_bytes);
    }
    if (last_.gpu.name.empty()) continue;
    update_peaks(measurement.extra_device_bytes, sample, &Cost::extra_device_bytes);
    update_peaks(measurement.extra_reserved_device_bytes, sample,
                 &Cost::extra_reserved_device_bytes);
  }
}

bool Series::has_failed() const {
  return last_.verdict != Verdict::pass && last_.verdict != Verdict::skip;
}

// Returns whether a load has passed on the checkpoint that `step` wrote. `step` is a save, or the
// wait of an async save.
bool Series::was_loaded(int step) const {
  for (const auto& [save, wait] : waits_of_saves(steps_)) {
    if (static_cast<int>(wait) + 1 == step) return was_loaded(static_cast<int>(save) + 1);
  }
  const std::vector<int> loads = loads_of(steps_, step);
  return !loads.empty() && !omitted_.contains(loads[0]) && loads[0] <= last_.steps_passed;
}

std::vector<Measurement> Series::measurements() const {
  std::vector<Measurement> valid;
  if (has_failed()) return valid;
  for (const auto& [step, measurement] : by_step_) {
    const bool saves = measurement.payload.op == "save" || measurement.payload.op == "wait";
    if (!omitted_.contains(step) && (!saves || was_loaded(step))) valid.push_back(measurement);
  }
  return valid;
}

BaselineResult Series::summary() const {
  std::vector<std::string> messages;
  messages.reserve(omission_causes_.size() + 1);
  for (const CaseResult& cause : omission_causes_) messages.push_back(message_of(cause));
  if (last_.verdict != Verdict::pass) messages.push_back(message_of(last_));
  return {subject_.name, last_.versions,
          omission_causes_.empty() ? last_.verdict : omission_causes_[0].verdict,
          join(messages, "\n")};
}

}  // namespace harness
