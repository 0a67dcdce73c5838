#include "ranks/cpp/calling.h"

#include <c10/util/Type.h>

#include <array>
#include <cstring>
#include <variant>

#include "ranks/cpp/gpus.h"

namespace harness {
namespace {

using shardproof::State;

shardproof::MapLocation map_location_of(const Call& call) {
  shardproof::MapLocation map;
  for (const auto& [from, to] : call.map_location) {
    if (from == "*") {
      map.otherwise = device_named(to);
    } else {
      map.devices.emplace_back(senders_device_named(from), device_named(to));
    }
  }
  return map;
}

shardproof::LoadOptions load_options_of(const Call& call, const shardproof::Context& context) {
  return {.strict = call.strict, .cast = call.cast, .device = context.device};
}

// Returns the result if it is a new state.
std::optional<State> dispatch(shardproof::Subject& subject, const Call& call, const State& from,
                              const shardproof::Context& context, Holdings& holdings) {
  Held* into = call.into ? holdings.find(*call.into) : nullptr;
  const std::string& function = call.function;
  const shardproof::LoadOptions load_options = load_options_of(call, context);

  if (function == "gather") return subject.gather(from, {call.to, call.cpu_offload}, context);
  if (function == "local") return subject.local(from, context);
  if (function == "consolidate") return subject.consolidate(from, *call.peer, context);
  if (function == "send") {
    subject.send(from, *call.peer, context);
  } else if (function == "save") {
    subject.save(from, *call.checkpoint, {.replicas_from = call.replicas_from}, context);
  } else if (function == "save_async") {
    const auto& handle = holdings.async_saves[*call.checkpoint] =
        subject.save_async(from, *call.checkpoint, {.replicas_from = call.replicas_from}, context);
    if (!handle) throw std::logic_error("save_async returned no handle");
  } else if (function == "wait") {
    std::exchange(holdings.async_saves.at(*call.checkpoint), nullptr)->wait();
  } else if (function == "recv") {
    const State* like = call.like ? &holdings.at(*call.like) : nullptr;
    if (into == nullptr) return subject.recv(*call.peer, {like, map_location_of(call)}, context);
    subject.recv_into(into->state, *call.peer, {context.device}, context);
  } else if (function == "broadcast") {
    if (into == nullptr) return subject.broadcast(from, *call.peer, map_location_of(call), context);
    subject.broadcast_into(from, into->state, *call.peer, {context.device}, context);
  } else if (function == "load") {
    if (into == nullptr) return subject.load(*call.checkpoint, load_options, context);
    subject.load_into(into->state, *call.checkpoint, load_options, context);
  } else {
    throw shardproof::NotImplemented("the subject has no " + function);
  }
  return std::nullopt;
}

// A template cannot know which keys a job will have, so it is used only where there is no other
// way.
State load_for(const Job& job, shardproof::Subject& subject, const Call& call,
               const shardproof::Context& context) {
  try {
    return subject.load(*call.checkpoint, load_options_of(call, context), context);
  } catch (const shardproof::NotImplemented&) {
    State state = job.copy_of_state();
    subject.load_into(state, *call.checkpoint, load_options_of(call, context), context);
    return state;
  }
}

// Returns the job's state where the protocol wants it.
std::optional<State> dispatch_to_job(shardproof::Subject& subject, const Call& call,
                                     const State& from, const shardproof::Context& context,
                                     Holdings& holdings) {
  Job& job = *holdings.jobs.at(*call.job);
  const std::string& function = call.function;
  if (function == "save" || function == "save_async")
    return dispatch(subject, call, job.state(), context, holdings);
  if (function == "backward") job.backward();
  if (function == "freeze") job.freeze(call.parameter.value());
  if (function == "attach_scheduler") job.attach_scheduler();
  if (function == "train") {
    job.train(call.steps.value());
  } else if (function == "set_state") {
    job.set_state(from);
  } else if (function == "load") {
    job.set_state(load_for(job, subject, call, context));
  } else if (function != "get_state") {
    return std::nullopt;
  }
  return job.copy_of_state();
}

// By its words, since code that passes the failure on to its peers keeps only those.
bool is_out_of_memory(const std::exception& error) {
  return std::ranges::any_of(
      std::array{"out of memory", "can't allocate memory", "not enough memory", "std::bad_alloc"},
      [&](const char* words) { return std::strstr(error.what(), words) != nullptr; });
}

std::string category_of(const shardproof::Error& error) {
  using shardproof::ErrorKind;
  if (is_out_of_memory(error)) return "programming";
  const bool lost = error.kind() == ErrorKind::peer_lost || error.kind() == ErrorKind::timeout;
  return lost ? "connection" : "refusal";
}

std::string category_of(const std::exception& error) {
  const bool is_slip = (dynamic_cast<const std::logic_error*>(&error) != nullptr &&
                        dynamic_cast<const std::invalid_argument*>(&error) == nullptr) ||
                       dynamic_cast<const std::bad_variant_access*>(&error) != nullptr ||
                       dynamic_cast<const std::bad_optional_access*>(&error) != nullptr ||
                       dynamic_cast<const std::bad_cast*>(&error) != nullptr ||
                       dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
  if (is_slip || is_out_of_memory(error)) return "programming";
  // Gloo's exception types are not in LibTorch's headers.
  const bool from_backend = c10::demangle(typeid(error).name()).starts_with("gloo::") ||
                            dynamic_cast<const c10::DistError*>(&error) != nullptr;
  return from_backend ? "connection" : "refusal";
}

}  // namespace

std::optional<Thrown> make_call(shardproof::Subject& subject, const Call& call,
                                const shardproof::Context& context, Holdings& holdings) {
  try {
    static const State nothing = shardproof::Dict();
    const State& from = call.from ? holdings.at(*call.from) : nothing;
    if (auto result =
            (call.job ? dispatch_to_job : dispatch)(subject, call, from, context, holdings)) {
      holdings.put(call.into ? *call.into : *call.job, {std::move(*result)});
    }
    return std::nullopt;
  } catch (const shardproof::NotImplemented&) {
    throw;
  } catch (const shardproof::Error& error) {
    return Thrown{"shardproof::Error", error.what(), std::string(name(error.kind())),
                  category_of(error)};
  } catch (const c10::Error& error) {
    return Thrown{"c10::Error", error.what_without_backtrace(), "", category_of(error)};
  } catch (const std::exception& error) {
    return Thrown{c10::demangle(typeid(error).name()), error.what(), "", category_of(error)};
  } catch (...) {
    return Thrown{"something", "not a std::exception", "", "programming"};
  }
}

}  // namespace harness
