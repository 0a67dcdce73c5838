#include "model/outline.h"

#include <fmt/format.h>

#include "model/buffers.h"
#include "model/expectations.h"
#include "scenario/limits.h"
#include "values/text.h"

namespace harness {
namespace {

void note_holdings(const World& world, Location where, Outline& result) {
  double bytes = 0;
  double on_gpus = 0;
  for (const int rank : world.topology().members) {
    std::set<const State*> counted;
    for (const auto& [name, state] : world.holdings(rank)) {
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

void note_needs(const World& world, const Effect& effect, Outline& result) {
  const Step& step = world.step();
  Outline::StepNeeds& needs = result.steps.emplace_back(
      Outline::StepNeeds{.topology = world.topology(),
                         .state = effect.state,
                         .leaves_save_in_flight = !world.checkpoints.in_flight.empty()});
  for (const RankEffect& rank : effect.ranks) {
    for (const Invocation& invocation : rank.calls) {
      if (invocation.call.function != "wait") needs.functions.insert(invocation.call.function);
    }
  }
  if (step.busy_stream) result.devices.insert("cuda");
  result.intercepts_files =
      result.intercepts_files || needs.leaves_save_in_flight ||
      (step.fault && (step.fault->at != Fault::Point::start || step.fault->cuts_power()));
}

// Whether an older version, or the lack of any, makes the load fail where the step expects
// otherwise.
bool is_refused_as_older(const World& world, const Effect& effect) {
  const auto& refusal = effect.ranks[world.topology().members[0]].calls.at(0).refusal;
  const auto& expected = world.step().expect.error;
  return refusal &&
         world.discovery().value_or(effect.versions.back().saved_at) !=
             effect.versions.back().saved_at &&
         (!expected || expected->value != refusal->kind);
}

// Completes the course with the newest versions, and adds the courses that branch off it to
// `others`.
Outline follow(const Case& scenario, const Settings& settings, Course& course,
               std::vector<Course>& others) {
  World world(scenario, settings);
  Outline result{.first = world.topology()};
  note_holdings(world, scenario.states.empty() ? Location() : scenario.states[0].root.where,
                result);
  for (const Step& step : scenario.steps) {
    const Effect effect = world.advance(course.discoveries);
    if (!effect.versions.empty() && !world.discovery()) {
      for (const VersionId& version : effect.versions) {
        course.discoveries[world.steps_taken()] = version.saved_at;
        if (&version != &effect.versions.back()) others.push_back(course);
      }
    }
    for (const VersionId& version : effect.versions) {
      if (version.saved_at <= course.discoveries.at(world.steps_taken())) continue;
      course.newer_saves[world.steps_taken()].push_back(version.finished_at);
    }
    if (!effect.versions.empty() && is_refused_as_older(world, effect)) {
      course.ends_at = world.steps_taken();
      return result;
    }
    note_holdings(world, step.where, result);
    check_expectations(world, step, effect);
    note_needs(world, effect, result);
  }
  world.check_all_declared();
  return result;
}

}  // namespace

Outline outline(const Case& scenario, const Settings& settings) {
  std::optional<Outline> result;
  std::optional<ScenarioError> first_error;
  std::vector<Course> fitting;
  std::vector<Course> courses(1);
  for (size_t i = 0; i < courses.size(); ++i) {
    if (i == limits::kCourses) {
      throw ScenarioError(scenario.steps.back().where,
                          "the interrupted saves of this case can turn out in too many ways",
                          fmt::format("the limit is {}; split the scenario", limits::kCourses));
    }
    Course course{courses[i].discoveries};
    try {
      Outline followed = follow(scenario, settings, course, courses);
      if (course.ends_at == 0 && !result) result = std::move(followed);
      fitting.push_back(std::move(course));
    } catch (const ScenarioError& error) {
      if (!first_error) first_error = error;  // Another course may fit the expectations.
    }
  }
  if (!result) throw ScenarioError(first_error.value());
  result->courses = std::move(fitting);
  return std::move(*result);
}

}  // namespace harness
