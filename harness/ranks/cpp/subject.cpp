#include "shardproof/subject.h"

namespace shardproof {
namespace {

[[noreturn]] void throw_not_implemented(const char* function) {
  throw NotImplemented(std::string("the subject has no ") + function);
}

// Applies the scenario's options for this subject to a save. The only one is `key_rule`.
SaveOptions with_step_options(SaveOptions options, const Context& context) {
  for (const auto& [key, value] : context.options.as<Dict>()) {
    const auto* rule = value.get_if<std::string>();
    if (key != Key("key_rule") || rule == nullptr || (*rule != "2.3" && *rule != "current")) {
      throw std::invalid_argument(R"(save's only option is key_rule = "2.3" or "current")");
    }
    options.key_rule = *rule == "2.3" ? KeyRule::torch_2_3 : KeyRule::current;
  }
  return options;
}

}  // namespace

State Subject::gather(const State&, const GatherOptions&, const Context&) {
  throw_not_implemented("gather");
}
State Subject::local(const State&, const Context&) {
  throw_not_implemented("local");
}
void Subject::send(const State&, int, const Context&) {
  throw_not_implemented("send");
}
State Subject::recv(int, const RecvOptions&, const Context&) {
  throw_not_implemented("recv");
}
void Subject::recv_into(State&, int, const FillOptions&, const Context&) {
  throw_not_implemented("recv_into");
}
State Subject::broadcast(const State&, int, const MapLocation&, const Context&) {
  throw_not_implemented("broadcast");
}
void Subject::broadcast_into(const State&, State&, int, const FillOptions&, const Context&) {
  throw_not_implemented("broadcast_into");
}
State Subject::consolidate(const State&, int, const Context&) {
  throw_not_implemented("consolidate");
}
void Subject::reshard(const State&, State&, const ReshardOptions&, const Context&) {
  throw_not_implemented("reshard");
}
void Subject::save(const State&, const Path&, const SaveOptions&, const Context&) {
  throw_not_implemented("save");
}
std::unique_ptr<AsyncSave> Subject::save_async(const State&, const Path&, const SaveOptions&,
                                               const Context&) {
  throw_not_implemented("save_async");
}
State Subject::load(const Path&, const LoadOptions&, const Context&) {
  throw_not_implemented("load");
}
void Subject::load_into(State&, const Path&, const LoadOptions&, const Context&) {
  throw_not_implemented("load_into");
}

State ReferenceSubject::gather(const State& state, const GatherOptions& options,
                               const Context& context) {
  return shardproof::gather(state, context.group, options);
}

State ReferenceSubject::local(const State& state, const Context& context) {
  return shardproof::local(state, context.timeout);
}

void ReferenceSubject::send(const State& state, int dst, const Context& context) {
  shardproof::send(state, dst, context.group);
}

State ReferenceSubject::recv(int src, const RecvOptions& options, const Context& context) {
  return shardproof::recv(src, context.group, options);
}

void ReferenceSubject::recv_into(State& destination, int src, const FillOptions& options,
                                 const Context& context) {
  shardproof::recv_into(destination, src, context.group, options);
}

State ReferenceSubject::broadcast(const State& state, int src, const MapLocation& map_location,
                                  const Context& context) {
  return shardproof::broadcast(state, src, context.group, map_location);
}

void ReferenceSubject::broadcast_into(const State& state, State& destination, int src,
                                      const FillOptions& options, const Context& context) {
  shardproof::broadcast_into(state, destination, src, context.group, options);
}

State ReferenceSubject::consolidate(const State& state, int to, const Context& context) {
  return shardproof::consolidate(state, to, context.group);
}

void ReferenceSubject::reshard(const State& state, State& destination,
                               const ReshardOptions& options, const Context& context) {
  shardproof::reshard(state, destination, context.group, options);
}

void ReferenceSubject::save(const State& state, const Path& folder, const SaveOptions& options,
                            const Context& context) {
  shardproof::save(state, folder, context.group, with_step_options(options, context));
}

std::unique_ptr<AsyncSave> ReferenceSubject::save_async(const State& state, const Path& folder,
                                                        const SaveOptions& options,
                                                        const Context& context) {
  return shardproof::save_async(state, folder, context.group, with_step_options(options, context));
}

State ReferenceSubject::load(const Path& folder, const LoadOptions& options,
                             const Context& context) {
  return shardproof::load(folder, context.group, options);
}

void ReferenceSubject::load_into(State& destination, const Path& folder, const LoadOptions& options,
                                 const Context& context) {
  shardproof::load_into(destination, folder, context.group, options);
}

}  // namespace shardproof
