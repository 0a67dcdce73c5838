#include "ranks/cpp/operations.h"

#include <c10/util/Type.h>

#include <array>
#include <cstring>
#include <variant>

#include "ranks/cpp/gpus.h"

namespace harness {
namespace {

using shardproof::State;
using OptionalName = std::optional<std::string>;

shardproof::MapLocation map_location_of(const DeviceMap& devices) {
  shardproof::MapLocation map;
  for (const auto& [from, to] : devices) {
    if (from == "*") {
      map.otherwise = device_named(to);
    } else {
      map.devices.emplace_back(senders_device_named(from), device_named(to));
    }
  }
  return map;
}

shardproof::SaveOptions save_options_of(const call::Save& save) {
  return {.replicas_from = save.replicas_from,
          .keep_per_rank = save.keep_per_rank.value_or(std::vector<std::string>())};
}

// Adds to `loaded` what only the job's present state has, outside its optimizer. A load that is not
// strict leaves that as it is.
void add_missing_keys(const State& present, State& loaded) {
  auto* entries = loaded.get_if<shardproof::Dict>();
  if (entries == nullptr || present.get_if<shardproof::Dict>() == nullptr) return;
  for (const auto& [key, value] : present.as<shardproof::Dict>()) {
    if (key == shardproof::Key("optim")) continue;
    const auto found = std::ranges::find(*entries, key, &shardproof::Dict::value_type::first);
    if (found == entries->end()) {
      entries->emplace_back(key, value);
    } else {
      add_missing_keys(value, found->second);
    }
  }
}

// Makes a call, and stores its result under the name that the protocol gives it. There is one
// overload for each kind of Call.
class Dispatcher {
 public:
  Dispatcher(shardproof::Subject& subject, const shardproof::Context& context, StateStore& states)
      : subject_(subject), context_(context), states_(states) {}

  void operator()(const op::Gather& gather) const {
    shardproof::GatherOptions options{.cpu_offload = gather.cpu_offload};
    if (gather.to) {
      options.to.emplace();
      for (const Rank& rank : *gather.to) options.to->push_back(rank.value);
    }
    store(gather.into.value, subject_.gather(states_.at(gather.from.value), options, context_));
  }

  void operator()(const op::Local& local) const {
    store(local.into.value, subject_.local(states_.at(local.from.value), context_));
  }

  void operator()(const call::Consolidate& call) const {
    store(call.into, subject_.consolidate(states_.at(call.from), call.peer, context_));
  }

  void operator()(const call::Reshard& call) const {
    State nothing = shardproof::Dict();
    subject_.reshard(
        call.from ? states_.at(*call.from) : nothing,
        call.into ? states_.find(*call.into)->state : nothing,
        {call.src, call.dst, call.replicas_from, call.strict, call.cast, context_.device},
        context_);
  }

  void operator()(const call::Send& send) const {
    with_source(send.from, send.job,
                [&](const State& from) { subject_.send(from, send.peer, context_); });
  }

  void operator()(const call::Recv& recv) const {
    const auto fill = [&](State& into) {
      subject_.recv_into(into, recv.peer, {context_.device}, context_);
    };
    const auto make = [&] {
      const State* like = recv.like ? &states_.at(*recv.like) : nullptr;
      return subject_.recv(recv.peer, {like, map_location_of(recv.map_location)}, context_);
    };
    deliver(recv.into, recv.job, fill, make);
  }

  void operator()(const call::Broadcast& call) const {
    with_source(call.from, call.from_job, [&](const State& from) {
      const auto fill = [&](State& into) {
        subject_.broadcast_into(from, into, call.peer, {context_.device}, context_);
      };
      const auto make = [&] {
        return subject_.broadcast(from, call.peer, map_location_of(call.map_location), context_);
      };
      deliver(call.into, call.job, fill, make);
    });
  }

  void operator()(const call::Save& save) const {
    with_source(save.from, save.job, [&](const State& from) {
      subject_.save(from, save.checkpoint, save_options_of(save), context_);
    });
  }

  void operator()(const call::SaveAsync& save) const {
    with_source(save.from, save.job, [&](const State& from) {
      const auto& handle = states_.async_saves[save.checkpoint] =
          subject_.save_async(from, save.checkpoint, save_options_of(save), context_);
      if (!handle) throw std::logic_error("save_async returned no handle");
    });
  }

  void operator()(const call::Wait& wait) const {
    std::exchange(states_.async_saves.at(wait.checkpoint), nullptr)->wait();
  }

  void operator()(const call::Load& load) const {
    const shardproof::LoadOptions options{
        .strict = load.strict, .cast = load.cast, .device = context_.device};
    const auto fill = [&](State& into) {
      subject_.load_into(into, load.checkpoint, options, context_);
    };
    const auto make = [&] {
      State loaded = subject_.load(load.checkpoint, options, context_);
      if (load.job && !load.strict) add_missing_keys(job(*load.job).copy_of_state(), loaded);
      return loaded;
    };
    deliver(load.into, load.job, fill, make);
  }

  void operator()(const op::Train& train) const {
    job(train.job.value).train(train.steps.value);
    store_job_state(train.job.value);
  }

  void operator()(const op::Backward& backward) const { job(backward.job.value).backward(); }

  void operator()(const op::Freeze& freeze) const {
    job(freeze.job.value).freeze(freeze.parameter.value);
  }

  void operator()(const op::AttachScheduler& attach) const {
    job(attach.job.value).attach_scheduler();
  }

  void operator()(const op::GetState& get) const {
    store(get.into.value, job(get.job.value).copy_of_state());
  }

  void operator()(const op::SetState& set) const {
    job(set.job.value).set_state(states_.at(set.from.value));
    store_job_state(set.job.value);
  }

 private:
  Job& job(const std::string& name) const { return *states_.jobs.at(name); }

  void store(const std::string& name, State result) const {
    states_.put(name, {std::move(result)});
  }

  // Stores a copy of the job's state under the job's name, which is how the warden checks a job.
  void store_job_state(const std::string& name) const { store(name, job(name).copy_of_state()); }

  // Calls `action` with the state or the job that is named, without copying it. If neither is, the
  // state is empty.
  template <class Action>
  void with_source(const OptionalName& state, const OptionalName& job_name,
                   const Action& action) const {
    if (state) return action(states_.at(*state));
    action(job_name ? job(*job_name).state() : State(shardproof::Dict()));
  }

  // Gets a call's result to the state or the job that is named. `fill` makes the call with a
  // template, and `make` without one.
  //
  // A template made from a job cannot know which keys the source has, so one is used only if the
  // subject cannot do without it.
  template <class Fill, class Make>
  void deliver(const OptionalName& state, const OptionalName& job_name, const Fill& fill,
               const Make& make) const {
    if (StoredState* into = state ? states_.find(*state) : nullptr) return fill(into->state);
    State result;
    try {
      result = make();
    } catch (const shardproof::NotImplemented&) {
      if (!job_name) throw;
      result = job(*job_name).copy_of_state();
      fill(result);
    }
    if (job_name) {
      job(*job_name).set_state(result);
      store_job_state(*job_name);
    } else if (state) {
      store(*state, std::move(result));
    }
  }

  shardproof::Subject& subject_;
  const shardproof::Context& context_;
  StateStore& states_;
};

// Recognizes a lack of memory by the message rather than the type, because code that passes a
// failure on to its peers keeps only the message.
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
  const bool is_programming_error =
      (dynamic_cast<const std::logic_error*>(&error) != nullptr &&
       dynamic_cast<const std::invalid_argument*>(&error) == nullptr) ||
      dynamic_cast<const std::bad_variant_access*>(&error) != nullptr ||
      dynamic_cast<const std::bad_optional_access*>(&error) != nullptr ||
      dynamic_cast<const std::bad_cast*>(&error) != nullptr ||
      dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
  if (is_programming_error || is_out_of_memory(error)) return "programming";
  // Gloo's exception types are not in LibTorch's headers, so they are recognized by name.
  const bool from_backend = c10::demangle(typeid(error).name()).starts_with("gloo::") ||
                            dynamic_cast<const c10::DistError*>(&error) != nullptr;
  return from_backend ? "connection" : "refusal";
}

}  // namespace

std::optional<Thrown> make_call(shardproof::Subject& subject, const Call& call,
                                const shardproof::Context& context, StateStore& store) {
  try {
    std::visit(Dispatcher(subject, context, store), call);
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
