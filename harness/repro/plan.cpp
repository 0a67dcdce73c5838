#include "repro/plan.h"

#include <nlohmann/json.hpp>

#include "protocol/encoding.h"
#include "repro/plan_states.h"

namespace harness {
namespace {

Json describe_invocation(const Invocation& invocation) {
  Json json = encode_call(invocation.call);
  if (const auto& refusal = invocation.refusal) {
    json["refusal"] = {{"kind", name(refusal->kind)}, {"reason", refusal->reason}};
  }
  json["reads_damage"] = invocation.reads_damage;
  return json;
}

Json describe_fault(const Fault& fault, int64_t sweep_point) {
  return {{"rank", fault.rank.value},
          {"action", Fault::kActions.at(static_cast<size_t>(fault.action))},
          {"at", Fault::kPoints.at(static_cast<size_t>(fault.at))},
          {"nth", fault.nth.value_or(sweep_point)},
          {"seconds", fault.delay_seconds}};
}

class PlanWriter {
 public:
  PlanWriter(const FailedCase& failed, const RunnerOptions& options)
      : failed_(failed),
        options_(options),
        settings_{options.seed, options.platform.device},
        case_(with_control(failed.selected.file->scenario.make_case(failed.selected.index),
                           failed.result.failed_control)),
        last_(failed.result.stopped_at_step),
        subject_(options.subject) {}

  Json write() {
    Json plan = {{"steps", Json::array()}, {"outcomes", Json::array()}};
    std::vector<CheckpointTimeline> timelines = analyze_case(case_, settings_).timelines;
    std::erase_if(timelines, [&](const CheckpointTimeline& each) {
      return each.ends_at != 0 && each.ends_at < last_;
    });
    // The first timeline finds the newest version at every load.
    Model model(case_, settings_);
    plan["steps"].push_back(describe_start(model));
    while (model.steps_taken() < last_) {
      const Effect effect = model.advance(timelines.at(0).loaded_versions);
      plan["steps"].push_back(describe_step(model, effect));
    }
    for (const CheckpointTimeline& timeline : timelines) {
      if (last_ > 0) plan["outcomes"].push_back(describe_outcome(timeline));
    }
    plan["contents"] = states_.contents();
    plan["timeout"] = case_.timeout;
    return plan;
  }

 private:
  Json describe_start(const Model& model) {
    const Topology& topology = model.topology();
    Json json = {{"op", "restart"},          {"number", model.steps_taken()},
                 {"ranks", topology.ranks},  {"members", topology.members},
                 {"mesh", topology.mesh},    {"hosts", topology.hosts},
                 {"subject", subject_.name}, {"states", states_.describe(model)},
                 {"jobs", Json::array()}};
    json["submeshes"] = submeshes_of(case_, topology);
    if (subject_.is_python) json["module"] = subject_.command.back();
    for (const auto& [name, job] : model.jobs()) json["jobs"].push_back(states_.describe(job));
    return json;
  }

  Json describe_step(const Model& model, const Effect& effect) {
    const Step& step = model.step();
    if (const auto* restart = std::get_if<op::Restart>(&step.operation)) {
      if (restart->subject)
        subject_ = CaseRunner::restart_subject(*restart->subject, *failed_.selected.file, options_);
      return describe_start(model);
    }
    Json json = {{"op", step.op_name()},
                 {"number", model.steps_taken()},
                 {"state", effect.state},
                 {"states", states_.describe(model)},
                 {"saves_in_flight", model.checkpoints.in_flight.size()},
                 {"may_find_nothing", !effect.versions.empty() && effect.versions[0].saved_at == 0},
                 {"may_refuse", step.expect.may_refuse}};
    for (const RankEffect& rank : effect.ranks) {
      Json& calls = json["calls"].emplace_back(Json::array());
      for (const Invocation& invocation : rank.calls)
        calls.push_back(describe_invocation(invocation));
    }
    if (step.options.contains(subject_.name)) json["options"] = step.options.at(subject_.name);
    if (step.fault) json["fault"] = describe_fault(*step.fault, failed_.result.sweep_points);
    if (step.expect.message) json["message"] = *step.expect.message;
    if (step.expect.max_extra_memory) json["max_extra_memory"] = *step.expect.max_extra_memory;
    if (const auto* save = std::get_if<op::Save>(&step.operation))
      json["waits_at_once"] = save->waits_at_once;
    if (const auto* move = std::get_if<op::Move>(&step.operation)) {
      json["checkpoint"] = move->checkpoint.value;
      json["into"] = move->into.value;
    }
    if (const auto* corrupt = std::get_if<op::Corrupt>(&step.operation)) {
      json["checkpoint"] = corrupt->checkpoint.value;
      json["how"] = enum_names(corrupt->how).at(static_cast<size_t>(corrupt->how));
      json["file"] = enum_names(corrupt->file).at(static_cast<size_t>(corrupt->file));
      const auto& versions = model.checkpoints.versions.at(corrupt->checkpoint.value);
      json["saved"] = states_.describe(versions.at(0).state->all_tensors());
    }
    return json;
  }

  Json describe_outcome(const CheckpointTimeline& timeline) {
    Model model(case_, settings_);
    while (model.steps_taken() < last_) model.advance(timeline.loaded_versions);
    Json json = {{"states", states_.describe(model)},
                 {"is_refused", timeline.ends_at == last_},
                 {"newer_saves", Json::array()}};
    if (timeline.loaded_versions.contains(last_))
      json["version"] = timeline.loaded_versions.at(last_);
    if (timeline.newer_saves.contains(last_)) json["newer_saves"] = timeline.newer_saves.at(last_);
    return json;
  }

  const FailedCase& failed_;
  const RunnerOptions& options_;
  ModelSettings settings_;
  Case case_;
  int last_;  // The step that failed, or 0 if the case failed between steps.
  SubjectProgram subject_;
  PlanStates states_;
};

}  // namespace

Json plan_of(const FailedCase& failed, const RunnerOptions& options) {
  const CaseResult& result = failed.result;
  Json plan = PlanWriter(failed, options).write();
  plan["name"] = failed.selected.name;
  plan["description"] = result.description;
  plan["scenario"] = failed.selected.file->scenario.source();
  plan["seed"] = options.seed;
  plan["device"] = options.platform.device;
  plan["backend"] = options.platform.backend;
  plan["restart_python"] = result.used_restart_python() ? options.restart_python : "";
  plan["verdict"] = name(result.verdict);
  plan["faults"] = result.faults;
  plan["shardproof"] = SHARDPROOF_VERSION;
  for (const RankSoftware& each : result.software) {
    plan["software"].push_back({{"subject", each.subject}, {"versions", each.versions}});
  }
  for (const auto& [ranks, finding, lost_peer] : result.problems) {
    plan["problems"].push_back({{"ranks", ranks},
                                {"state", finding.state},
                                {"path", finding.path},
                                {"text", finding.text},
                                {"lost_peer", lost_peer}});
  }
  return plan;
}

}  // namespace harness
