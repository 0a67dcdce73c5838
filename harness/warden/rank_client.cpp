#include "warden/rank_client.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "model/buffers.h"
#include "protocol/constants.h"
#include "protocol/encoding.h"
#include "warden/stacks.h"
#include "warden/state_json.h"

namespace harness {
namespace {

// Collects the paths of keys that lead to each pending tensor. A tied tensor has more than one.
void collect_pending(const State& state, const Node& node, Json& keys,
                     std::map<int64_t, Json>& paths) {
  if (node.is_tensor() && state.tensor(node).pending) paths[node.integer].push_back(keys);
  for (size_t i = 0; i < node.items.size(); ++i) {
    keys.push_back(encode_key(node.key(i)));
    collect_pending(state, node.items[i], keys, paths);
    keys.erase(keys.size() - 1);
  }
}

template <class T>
std::optional<T> optional_field(const Json& object, const char* key) {
  return object.contains(key) ? std::optional(object.at(key).get<T>()) : std::nullopt;
}

}  // namespace

Json RankClient::reply() {
  Json answer = channel_.receive();
  if (answer.contains("skip")) throw Skipped(answer.at("skip").get<std::string>());
  if (answer.contains("crash")) throw Crashed(answer.at("crash").get<std::string>());
  if (answer.contains("fault")) throw std::runtime_error(answer.at("fault").get<std::string>());
  return answer;
}

Capabilities RankClient::hello(const StartRank& start, const std::string& interface,
                               const Share& share) {
  channel_.send({{"verb", "hello"},
                 {"protocol", kProtocolVersion},
                 {"rank", start.rank},
                 {"ranks", start.ranks},
                 {"local_rank", start.local_rank},
                 {"local_ranks", start.local_ranks},
                 {"interface", interface},
                 {"stack_signal", stack_signal()},
                 {"stack_file", stack_file(start)},
                 {"meeting_folder", start.meeting_folder},
                 {"backend", start.backend},
                 {"device", start.device}});
  Json answer = reply();
  if (answer.contains("share")) {
    channel_.send({{"shared", share(answer.at("share"))}});
    answer = reply();
  }
  if (answer.at("protocol") != kProtocolVersion) {
    throw std::runtime_error("the subject speaks protocol " + answer.at("protocol").dump() +
                             ", and this shardproof speaks " + std::to_string(kProtocolVersion));
  }
  Capabilities capabilities{.own_gpu = answer.value("own_gpu", ""),
                            .shows_stacks = answer.value("stacks", false),
                            .fresh_groups = answer.value("fresh_groups", false)};
  answer.at("versions").get_to(capabilities.versions);
  answer.at("functions").get_to(capabilities.functions);
  answer.at("devices").get_to(capabilities.devices);
  if (const auto gpu = answer.find("gpu"); gpu != answer.end() && gpu->is_object()) {
    capabilities.gpu = {gpu->value("name", ""), gpu->value("shared", false),
                        gpu->value("stand_in", false)};
  }
  return capabilities;
}

void RankClient::group(const Topology& topology, const std::vector<MeshOfRanks>& submeshes,
                       double timeout) {
  channel_.send({{"verb", "group"},
                 {"members", topology.members},
                 {"mesh", topology.mesh},
                 {"submeshes", submeshes},
                 {"timeout", timeout}});
  reply();
}

void RankClient::build(const std::string& name, const State& state) {
  Json message = describe_state(state);
  message["verb"] = "build";
  message["state"] = name;
  uint64_t bytes = 0;
  for (const Buffer& buffer : state.buffers) bytes += buffer.device == "meta" ? 0 : buffer.bytes;
  channel_.start(message, bytes);
  for (const Buffer& buffer : state.buffers) {
    if (buffer.device == "meta") continue;
    buffer_image(state, buffer, scratch_);
    channel_.write(scratch_);
  }
  reply();
}

void RankClient::make_job(const Job& job, const Topology& topology) {
  const DeclaredJob& declared = *job.declared;
  Json values;
  for (const auto& [name, content] : job.weights) {
    std::vector<float> elements(numel(content->shape));
    content->read(0, std::ssize(elements), reinterpret_cast<char*>(elements.data()));
    values[name] = elements;
  }
  channel_.send(
      {{"verb", "job"},
       {"job", declared.name},
       {"optimizer", DeclaredJob::kOptimizers.at(static_cast<size_t>(declared.optimizer))},
       {"parallel", DeclaredJob::kParallel.at(static_cast<size_t>(declared.parallel))},
       {"values", values},
       {"groups", parameter_groups(job)},
       {"gamma", declared.gamma},
       {"dropout_seed", job.dropout_seed},
       {"scheduler", declared.scheduler},
       {"tied", declared.tied},
       {"frozen", declared.frozen},
       {"owners", zero_owners(topology.members.size())}});
  reply();
}

void RankClient::overwrite(const std::string& name, const State& state) {
  std::vector<const Tensor*> leaves;
  uint64_t bytes = 0;
  for_each_leaf(state.tree, [&](const std::string& /*path*/, const Node& leaf) {
    if (!leaf.is_tensor() || state.tensor(leaf).is_meta()) return;
    leaves.push_back(&state.tensor(leaf));
    bytes += leaves.back()->sharding.volume() * leaves.back()->dtype->size;
  });
  channel_.start({{"verb", "overwrite"}, {"state", name}, {"tree", state.tree}}, bytes);
  for (const Tensor* tensor : leaves) {
    for (const Region& region : tensor->sharding.regions) {
      scratch_.resize(region.volume() * tensor->dtype->size);
      tensor->content->read_local(region, 0, region.volume(), scratch_.data());
      channel_.write(scratch_);
    }
  }
  reply();
}

void RankClient::alias(const std::string& name, const std::string& existing) {
  channel_.send({{"verb", "alias"}, {"state", name}, {"of", existing}});
  reply();
}

void RankClient::make_pending(const std::string& name, const State& state) {
  if (std::ranges::none_of(state.tensors, &Tensor::pending)) return;
  Json keys = Json::array();
  std::map<int64_t, Json> paths;
  collect_pending(state, state.tree, keys, paths);
  Json message = {{"verb", "unsettle"}, {"state", name}};
  for (auto& [position, ways] : paths) message["tensors"].push_back(std::move(ways));
  channel_.send(message);
  reply();
}

void RankClient::drop(const std::string& name) {
  channel_.send({{"verb", "drop"}, {"state", name}});
  reply();
}

void RankClient::drop_all() {
  channel_.send({{"verb", "drop"}});
  reply();
}

void RankClient::start_call(const Call& call, const CallOptions& terms) {
  Json message = encode_call(call);
  message["verb"] = "call";
  message["options"] = terms.options;
  message["timeout"] = terms.timeout;
  message["gated"] = terms.gated;
  message["measure_device"] = terms.measure_device;
  message["busy_stream"] = terms.busy_stream;
  channel_.send(message);
  if (terms.gated) reply();
}

void RankClient::release_gated_call() {
  channel_.send(Json::object());
}

CallAnswer RankClient::finish_call() {
  const Json answer = reply();
  CallAnswer result{
      .seconds = optional_field<double>(answer, "seconds"),
      .extra_device_bytes = optional_field<int64_t>(answer, "extra_device_bytes"),
      .extra_reserved_device_bytes = answer.value("extra_reserved_device_bytes", int64_t{0}),
      .waited_for_busy_stream = optional_field<bool>(answer, "waited_for_busy_stream"),
      .changed_generators = answer.value("changed_generators", std::vector<std::string>())};
  if (const auto raised = answer.find("raised"); raised != answer.end()) {
    result.raised = {raised->at("type"), raised->at("message"), raised->value("kind", ""),
                     raised->at("category")};
  }
  return result;
}

void RankClient::start_report(const std::vector<std::string>& names, const std::string& result) {
  channel_.send({{"verb", "report"}, {"states", names}, {"result", result}});
}

Report RankClient::finish_report() {
  const Json answer = reply();
  payload_ = channel_.read_payload();
  Report report = parse_report(answer, payload_);
  report.fetch = [this](const Blob& blob, int64_t block) {
    channel_.send({{"verb", "fetch"}, {"blob", blob.number}, {"block", block}});
    reply();
    std::string bytes = channel_.read_payload();
    if (std::ssize(bytes) != std::min(kBlockBytes, blob.bytes - block * kBlockBytes)) {
      throw std::runtime_error("the rank sent a block of the wrong size");
    }
    return bytes;
  };
  return report;
}

}  // namespace harness
