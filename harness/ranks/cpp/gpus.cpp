#include "ranks/cpp/gpus.h"

#include <ATen/ops/empty.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "shardproof/accelerator.h"
#include "shardproof/subject.h"

namespace harness {
namespace {

using shardproof::accelerator;
using shardproof::NotImplemented;

constexpr std::string_view kCuda = "cuda";

int own_gpu = -1;
std::set<int> used_gpus;

at::Device gpu_numbered(int gpu) {
  return {accelerator()->type(), static_cast<c10::DeviceIndex>(gpu)};
}

std::string first_line(const std::exception& error) {
  const std::string text = error.what();
  return text.substr(0, text.find('\n'));
}

// On the first call, makes the rank's own GPU current, on a stream other than the default one.
void take_own_gpu() {
  if (!used_gpus.empty()) return;
  const c10::impl::VirtualGuardImpl streams(accelerator()->type());
  try {
    streams.setDevice(gpu_numbered(own_gpu));
    // Use the high-priority pool, because NCCL takes its streams from the low-priority one.
    streams.exchangeStream(streams.getStreamFromGlobalPool(gpu_numbered(own_gpu), true));
  } catch (const c10::Error& error) {
    throw NotImplemented("cannot use cuda:" + std::to_string(own_gpu) + ": " + first_line(error));
  }
  used_gpus.insert(own_gpu);
}

// Exchanges GPU UUIDs with the other ranks through the warden, and returns whether any two match.
// Device numbers cannot tell, because a launcher may show each rank only one GPU. Throws
// NotImplemented if any rank has no GPU.
bool any_gpu_is_shared(Channel& warden, const std::string& uuid) {
  if (accelerator() == nullptr) {
    throw NotImplemented("this build has no CUDA; docs/gpu.md says how to make one that has");
  }
  warden.send({{"share", uuid}});
  const auto uuids = warden.receive().at("shared").get<std::vector<std::string>>();
  if (uuid.empty()) throw NotImplemented("no GPU is visible");
  if (const auto none = std::ranges::find(uuids, ""); none != uuids.end()) {
    throw NotImplemented("no GPU is visible to rank " + std::to_string(none - uuids.begin()));
  }
  return std::set(uuids.begin(), uuids.end()).size() < uuids.size();
}

// Sets NCCL's environment variables. `shared` says whether any ranks share a GPU. A value of
// NCCL_SOCKET_IFNAME that the user has set is kept.
void configure_nccl(const Json& hello, bool shared) {
  if (accelerator()->allocator_name() == "cudaMallocAsync") {
    throw NotImplemented("C++ ranks cannot use NCCL under the cudaMallocAsync allocator");
  }
  const std::string interface = hello.value("interface", "lo");
  if (!interface.empty()) setenv("NCCL_SOCKET_IFNAME", ("=" + interface).c_str(), 0);
  if (!shared) return;
  // NCCL refuses two ranks on the same GPU of the same host. If each rank claims to be a separate
  // host, NCCL accepts them and connects them with sockets.
  setenv("NCCL_HOSTID", ("shardproof-rank-" + hello.at("rank").dump()).c_str(), 1);
  setenv("NCCL_NET", "Socket", 1);
  setenv("NCCL_MNNVL_ENABLE", "0", 1);
}

}  // namespace

void set_up_gpus(const Json& hello, Channel& warden, Json& answer) {
  const std::string platform =
      hello.at("device").get<std::string>() + " over " + hello.at("backend").get<std::string>();
  if (platform != "cpu over gloo" && platform != "cuda over gloo" && platform != "cuda over nccl") {
    throw NotImplemented("C++ ranks cannot run on " + platform);
  }
  const int count = accelerator() == nullptr ? 0 : accelerator()->count();
  shardproof::Accelerator::Identity identity;
  if (count > 0) {
    own_gpu = hello.value("local_rank", hello.at("rank").get<int>()) % count;
    identity = accelerator()->identify(own_gpu);
  }
  bool shared = hello.value("local_ranks", hello.at("ranks").get<int>()) > count;
  if (hello.at("device") == kCuda) {
    shared = any_gpu_is_shared(warden, identity.uuid);
    if (hello.at("backend") == "nccl") configure_nccl(hello, shared);
    take_own_gpu();
  }

  Json& devices = answer["devices"] = Json::array({"cpu", "meta"});
  if (count == 0) return;
  devices.push_back(kCuda);
  for (int gpu = 0; gpu < count; ++gpu) devices.push_back(name_of(gpu_numbered(gpu)));
  answer["own_gpu"] = name_of(gpu_numbered(own_gpu));
  answer["gpu"] = {
      {"name", identity.name}, {"shared", shared}, {"stand_in", accelerator()->is_stand_in()}};
}

void warm_up(const shardproof::Group& group) {
  const std::vector<int>& ranks = group.ranks();
  const int position = static_cast<int>(std::ranges::find(ranks, group.rank()) - ranks.begin());
  const int size = static_cast<int>(ranks.size());
  const at::Tensor element = at::empty({1}, at::device(gpu_numbered(own_gpu)));
  shardproof::Dict state;
  state.emplace_back("each", shardproof::ShardedTensor::flat(element, size, position, size));
  shardproof::gather(state, group, {.cpu_offload = true});
}

at::Device device_named(const std::string& name) {
  if (!name.starts_with(kCuda)) return {name};
  const int gpu = name == kCuda ? own_gpu : at::Device(name).index();
  if (own_gpu < 0 || gpu >= accelerator()->count()) {
    throw NotImplemented("the ranks have no " + name + " device");
  }
  take_own_gpu();
  used_gpus.insert(gpu);
  return gpu_numbered(gpu);
}

at::Device senders_device_named(const std::string& name) {
  const at::Device device(name);
  return device.is_cuda() && accelerator() != nullptr ? gpu_numbered(device.index()) : device;
}

std::string name_of(at::Device device) {
  const bool is_gpu = accelerator() != nullptr && device.type() == accelerator()->type();
  return (is_gpu ? at::Device(at::kCUDA, device.index()) : device).str();
}

const std::set<int>& gpus_in_use() {
  return used_gpus;
}

std::optional<std::string> gpu_failure() {
  for (const int gpu : used_gpus) {
    try {
      c10::impl::VirtualGuardImpl(accelerator()->type()).getStream(gpu_numbered(gpu)).query();
    } catch (const std::exception& error) {
      return "left cuda:" + std::to_string(gpu) + " unusable: " + first_line(error);
    }
  }
  return std::nullopt;
}

void release_cached_gpu_memory() {
  if (!used_gpus.empty()) accelerator()->empty_cache();
}

}  // namespace harness
