#include "ranks/cpp/gpus.h"

#include <ATen/ops/empty.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <thread>

#include "shardproof/accelerator.h"
#include "shardproof/subject.h"

namespace harness {
namespace {

using shardproof::accelerator;
using shardproof::NotImplemented;

constexpr std::chrono::seconds kTimeToMeet(50);
constexpr std::string_view kCuda = "cuda";

int own_gpu = -1;
std::set<int> used_gpus;

at::Device gpu_numbered(int gpu) {
  return {accelerator()->type(), static_cast<c10::DeviceIndex>(gpu)};
}

void take_own_gpu() {
  if (!used_gpus.empty()) return;
  const c10::impl::VirtualGuardImpl streams(accelerator()->type());
  try {
    streams.setDevice(gpu_numbered(own_gpu));
    // The high-priority pool, since NCCL takes its streams from the other.
    streams.exchangeStream(streams.getStreamFromGlobalPool(gpu_numbered(own_gpu), true));
  } catch (const c10::Error& error) {
    const std::string cause = error.what_without_backtrace();
    throw NotImplemented("cannot use cuda:" + std::to_string(own_gpu) + ": " +
                         cause.substr(0, cause.find('\n')));
  }
  used_gpus.insert(own_gpu);
}

// Every rank's line, in order.
std::vector<std::string> share_line(const Json& hello, const std::string& line) {
  const auto file_of = [&](int rank) {
    return hello.at("meeting_folder").get<std::string>() + "/gpu-" + std::to_string(rank);
  };
  const std::string own = file_of(hello.at("rank"));
  std::ofstream(own + ".new") << line << '\n';
  std::filesystem::rename(own + ".new", own);

  const auto deadline = std::chrono::steady_clock::now() + kTimeToMeet;
  std::vector<std::string> lines(hello.at("ranks").get<size_t>());
  for (int rank = 0; rank < std::ssize(lines); ++rank) {
    while (!std::getline(std::ifstream(file_of(rank)), lines[rank])) {
      if (std::chrono::steady_clock::now() > deadline) {
        throw std::runtime_error("rank " + std::to_string(rank) + " did not say which GPU it has");
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }
  return lines;
}

// A launcher may show each rank one GPU, so only their identities tell whether ranks share.
bool meet_gpu_owners(const Json& hello, const std::string& uuid) {
  if (accelerator() == nullptr) {
    throw NotImplemented("this build has no CUDA; docs/gpu.md says how to make one that has");
  }
  const std::vector<std::string> uuids = share_line(hello, uuid);
  if (uuid.empty()) throw NotImplemented("no GPU is visible");
  if (const auto none = std::ranges::find(uuids, ""); none != uuids.end()) {
    throw NotImplemented("no GPU is visible to rank " + std::to_string(none - uuids.begin()));
  }
  return std::set(uuids.begin(), uuids.end()).size() < uuids.size();
}

void configure_nccl(const Json& hello, bool shared) {
  const std::string interface = hello.value("interface", "lo");
  if (!interface.empty()) setenv("NCCL_SOCKET_IFNAME", ("=" + interface).c_str(), 1);
  if (!shared) return;
  // NCCL refuses two ranks on one GPU of one host. Told that each is a host, it uses sockets.
  setenv("NCCL_HOSTID", ("shardproof-rank-" + hello.at("rank").dump()).c_str(), 1);
  setenv("NCCL_IB_DISABLE", "1", 1);
  setenv("NCCL_MNNVL_ENABLE", "0", 1);
}

}  // namespace

void set_up_gpus(const Json& hello, Json& answer) {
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
    shared = meet_gpu_owners(hello, identity.uuid);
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

}  // namespace harness
