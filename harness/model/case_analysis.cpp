#include "model/case_analysis.h"

#include <fmt/format.h>

#include "model/buffers.h"
#include "model/expectations.h"
#include "scenario/limits.h"
#include "values/text.h"

namespace harness {
namespace {

void note_memory_use(const Model& model, Location where, CaseAnalysis& result) {
  double bytes = 0;
  double on_gpus = 0;
  for (const int rank : model.topology().members) {
    std::set<const State*> counted;
    for (const auto& [name, state] : model.states_of(rank)) {
      if (!counted.insert(state.get()).second) continue;
      bytes += held_bytes(*state);
      for (const Tensor& tensor : state->tensors) {
        result.devices.insert(tensor.device);
        if (!tensor.device.starts_with("cuda")) continue;
        on_gpus += static_cast<double>(tensor.sharding.volume()) * tensor.dtype->size;
      }
    }
  }
  if (bytes > limits::kBytes) {
    throw ScenarioError(where, "the ranks would hold " + show_bytes(bytes) + " between them",
                        fmt::format("the limit for a case is {}", show_bytes(limits::kBytes)));
  }
  result.peak_bytes = std::max(result.peak_bytes, bytes);
  if (bytes - on_gpus > result.peak_host_bytes) {
    result.peak_host_bytes = bytes - on_gpus;
    result.peak_where = where;
  }
}

void note_needs(const Model& model, const Effect& effect, CaseAnalysis& result) {
  const Step& step = model.step();
  CaseAnalysis::StepNeeds& needs = result.steps.emplace_back(
      CaseAnalysis::StepNeeds{.topology = model.topology(),
                              .state = effect.state,
                              .leaves_save_in_flight = !model.checkpoints.in_flight.empty()});
  for (const RankEffect& rank : effect.ranks) {
    for (const Invocation& invocation : rank.calls) {
      if (std::holds_alternative<call::Wait>(invocation.call))
        // A subject that has save_async also has wait.
        continue;
      needs.functions.insert(info_of(invocation.call).name);
    }
  }
  if (step.busy_stream) result.devices.insert("cuda");
  result.intercepts_files =
      result.intercepts_files || needs.leaves_save_in_flight ||
      (step.fault && (step.fault->at != Fault::Point::start || step.fault->cuts_power()));
}

// Whether this load is refused on a timeline where it finds an older version, or no checkpoint, and
// the step does not expect that error.
bool is_refused_as_older(const Model& model, const Effect& effect) {
  const auto& refusal = effect.ranks[model.topology().members[0]].calls.at(0).refusal;
  const auto& expected = model.step().expect.error;
  return refusal &&
         model.loaded_version().value_or(effect.versions.back().saved_at) !=
             effect.versions.back().saved_at &&
         (!expected || expected->value != refusal->kind);
}

// Runs the case along `timeline`. Where the timeline does not yet say which version a load finds,
// it takes the newest, and appends a timeline for each older version to `others`.
CaseAnalysis run_timeline(const Case& scenario, const ModelSettings& settings,
                          CheckpointTimeline& timeline, std::vector<CheckpointTimeline>& others) {
  Model model(scenario, settings);
  CaseAnalysis result{.first = model.topology()};
  note_memory_use(model, scenario.states.empty() ? Location() : scenario.states[0].root.where,
                  result);
  for (const Step& step : scenario.steps) {
    const Effect effect = model.advance(timeline.loaded_versions);
    if (!effect.versions.empty() && !model.loaded_version()) {
      for (const VersionId& version : effect.versions) {
        timeline.loaded_versions[model.steps_taken()] = version.saved_at;
        if (&version != &effect.versions.back()) others.push_back(timeline);
      }
    }
    for (const VersionId& version : effect.versions) {
      if (version.saved_at <= timeline.loaded_versions.at(model.steps_taken())) continue;
      timeline.newer_saves[model.steps_taken()].push_back(version.finished_at);
    }
    if (!effect.versions.empty() && is_refused_as_older(model, effect)) {
      timeline.ends_at = model.steps_taken();
      return result;
    }
    note_memory_use(model, step.where, result);
    check_expectations(model, step, effect);
    note_needs(model, effect, result);
  }
  model.check_all_declared();
  return result;
}

}  // namespace

CaseAnalysis analyze_case(const Case& scenario, const ModelSettings& settings) {
  std::optional<CaseAnalysis> result;
  std::optional<ScenarioError> first_error;
  std::vector<CheckpointTimeline> fitting;
  std::vector<CheckpointTimeline> timelines(1);
  for (size_t i = 0; i < timelines.size(); ++i) {
    if (i == limits::kTimelines) {
      throw ScenarioError(scenario.steps.back().where,
                          "the interrupted saves of this case can turn out in too many ways",
                          fmt::format("the limit is {}; split the scenario", limits::kTimelines));
    }
    CheckpointTimeline timeline{timelines[i].loaded_versions};
    try {
      CaseAnalysis followed = run_timeline(scenario, settings, timeline, timelines);
      if (timeline.ends_at == 0 && !result) result = std::move(followed);
      fitting.push_back(std::move(timeline));
    } catch (const ScenarioError& error) {
      // Another timeline may still fit the expectations.
      if (!first_error) first_error = error;
    }
  }
  if (!result) throw ScenarioError(first_error.value());
  result->timelines = std::move(fitting);
  return std::move(*result);
}

}  // namespace harness
