// The rank's end of the protocol (docs/protocol.md), for any C++ subject.
#include <ATen/CPUGeneratorImpl.h>
#include <malloc.h>
#include <torch/version.h>

#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <nlohmann/json.hpp>

#include "process/child.h"
#include "protocol/constants.h"
#include "protocol/encoding.h"
#include "ranks/cpp/building.h"
#include "ranks/cpp/calling.h"
#include "ranks/cpp/floors.h"
#include "ranks/cpp/gpu_watch.h"
#include "ranks/cpp/gpus.h"
#include "ranks/cpp/raw_memory.h"
#include "ranks/cpp/reporting.h"
#include "ranks/cpp/stacks.h"

namespace harness {
namespace {

using shardproof::NotImplemented;

constexpr std::chrono::seconds kTimeToConnect(50);

// The same in every case, so that a load which restores the saved generator changes nothing.
constexpr uint64_t kGeneratorSeed = 1;

// So that the next call's new memory is new. glibc leaves the sorting of freed blocks to later
// allocations, 10,000 blocks each; the call must not pay for those of the last report.
void release_free_memory() {
  release_cached_gpu_memory();
  ::malloc_trim(0);
  for (int round = 0; round < 1000; ++round) {
    void* volatile block = std::malloc(4096);
    std::free(block);
  }
}

std::string generator_state() {
  return std::string(text_of(at::detail::getDefaultCPUGenerator().get_state()));
}

class Rank {
 public:
  [[noreturn]] void serve() {
    while (true) {
      const Json message = channel_.receive();
      try {
        answer(message);
      } catch (const NotImplemented& reason) {
        refuse("skip", reason.what());
      } catch (const c10::OutOfMemoryError& error) {
        refuse("skip", std::string("the GPU has no room for the case's states: ") +
                           error.what_without_backtrace());
      } catch (const std::exception& error) {
        const std::optional<std::string> failure = gpu_failure();
        refuse(failure ? "crash" : "fault", failure.value_or(error.what()));
      }
    }
  }

 private:
  void refuse(const char* how, const std::string& cause) {
    channel_.read_payload();  // The warden reads no answer until it has written its request.
    channel_.send({{how, cause}});
  }

  void answer(const Json& message) {
    const std::string verb = message.at("verb");
    if (verb == "fetch") {
      channel_.send(Json::object(), reporter_.block(message.at("blob"), message.at("block")));
      return;
    }
    reporter_ = {};
    if (verb == "report") {
      report(message);
    } else {
      channel_.send(verb == "hello"  ? hello(message)
                    : verb == "call" ? call(message)
                                     : edit(message));
    }
  }

  Json hello(const Json& message) {
    uses_nccl_ = message.at("backend") == "nccl";
    interface_ = message.value("interface", "lo");
    rank_ = message.at("rank");
    meeting_folder_ = message.at("meeting_folder").get<std::string>();
    write_stacks_on_signal(message.at("stack_signal"), message.at("stack_file"));
    subject_ = shardproof::make_subject();  // It may bring a device of its own, for the floors too.
    if (std::getenv(kFloorsVariable) != nullptr) subject_ = make_floor_subject();
    Json answer;
    set_up_gpus(message, channel_, answer);
    device_ = device_named(message.at("device"));
    answer["protocol"] = kProtocolVersion;
    answer["versions"] = {{"torch", TORCH_VERSION},
                          {"backend", uses_nccl_ ? shardproof::accelerator()->backend_version()
                                                 : "gloo of torch " TORCH_VERSION}};
    answer["functions"] = Json::array(
        {"gather", "local", "send", "recv", "broadcast", "consolidate", "save", "save_async",
         "load", "train", "backward", "freeze", "attach_scheduler", "get_state", "set_state"});
    answer["stacks"] = true;
    return answer;
  }

  void join(const std::vector<int>& members) {
    // Every rank sees the same groups in the same order, so all number them alike.
    const auto [entry, is_new] = groups_.try_emplace(members);
    if (is_new && std::ranges::count(members, rank_) > 0) {
      const auto file = meeting_folder_ / ("group-" + std::to_string(groups_.size()));
      const shardproof::GroupOptions options{.ranks = members, .timeout = kTimeToConnect};
      entry->second = uses_nccl_ ? shardproof::Group::nccl(file, rank_, options, interface_)
                                 : shardproof::Group::gloo(file, rank_, options, interface_);
      if (!device_.is_cpu()) warm_up(*entry->second);
    }
    group_ = entry->second;
  }

  Json edit(const Json& message) {
    const std::string verb = message.at("verb");
    const std::string name = message.value("state", "");
    if (verb == "group") {
      holdings_.jobs.clear();
      at::Generator(at::detail::getDefaultCPUGenerator()).set_current_seed(kGeneratorSeed);
      generator_ = generator_state();
      join(message.at("members").get<std::vector<int>>());
    } else if (verb == "job") {
      holdings_.jobs[message.at("job")] = make_job(message, group_.value(), device_);
    } else if (verb == "build") {
      holdings_.put(name, build_state(message, channel_));
    } else if (verb == "overwrite") {
      overwrite_state(holdings_.at(name), message.at("tree").get<Node>(), channel_);
    } else if (verb == "alias") {
      holdings_.alias(name, message.at("of"));
    } else if (verb == "drop") {
      holdings_.drop(message.contains("state") ? std::optional(name) : std::nullopt);
      if (!message.contains("state")) release_cached_gpu_memory();
    } else if (verb == "unsettle") {
      holdings_.unsettle(name, parse_paths(message.at("tensors")));
    } else {
      throw std::runtime_error("unknown verb " + verb);
    }
    return Json::object();
  }

  static std::vector<std::vector<std::vector<Key>>> parse_paths(const Json& tensors) {
    std::vector<std::vector<std::vector<Key>>> parsed;
    for (const Json& paths : tensors) {
      parsed.emplace_back();
      for (const Json& path : paths) {
        std::vector<Key>& keys = parsed.back().emplace_back();
        for (const Json& key : path) keys.push_back(decode_key(key));
      }
    }
    return parsed;
  }

  Json call(const Json& message) {
    const auto call = message.get<Call>();
    const auto timeout = std::chrono::ceil<std::chrono::milliseconds>(
        std::chrono::duration<double>(message.at("timeout").get<double>()));
    const shardproof::State options = to_state(message.at("options").get<Node>());
    group_.value().set_timeout(timeout);
    if (const Held* into = call.into ? holdings_.find(*call.into) : nullptr) {
      collect_local_tensors(into->state, templates_);
    }
    const bool gated = message.value("gated", false);
    if (gated) release_free_memory();
    gpu_watch_.start(message);
    if (gated) {
      gpu_watch_.drain();
      channel_.send(Json::object());
      channel_.receive();
    }
    const auto start = Clock::now();
    const auto thrown = make_call(*subject_, call, {*group_, options, timeout, device_}, holdings_);
    Json answer = Json::object();
    if (thrown) {
      if (const auto failure = gpu_failure()) return {{"crash", *failure}};
      answer["raised"] = {{"type", thrown->type},
                          {"message", thrown->message},
                          {"kind", thrown->kind},
                          {"category", thrown->category}};
    } else {
      if (gated) gpu_watch_.drain();
      answer["seconds"] = std::chrono::duration<double>(Clock::now() - start).count();
    }
    if (const std::string now = generator_state(); std::exchange(generator_, now) != now) {
      answer["changed_generators"] = Json::array({"torch"});
    }
    gpu_watch_.finish(answer);
    return answer;
  }

  void report(const Json& message) {
    Json states = Json::object();
    for (const bool is_result : {true, false}) {
      for (const Json& name : message.at("states")) {
        const Held* held = holdings_.find(name);
        if (held != nullptr && (name == message.at("result")) == is_result) {
          states[name.get<std::string>()] = reporter_.describe(*held);
        }
      }
      holdings_.settle();
    }
    templates_.clear();
    reporter_.send(channel_, std::move(states));
  }

  Channel channel_{inherited_socket()};
  int rank_ = 0;
  bool uses_nccl_ = false;
  std::string interface_;
  at::Device device_ = at::kCPU;
  std::filesystem::path meeting_folder_;
  std::unique_ptr<shardproof::Subject> subject_;
  std::map<std::vector<int>, std::optional<shardproof::Group>> groups_;
  std::optional<shardproof::Group> group_;
  Holdings holdings_;
  Reporter reporter_;
  GpuWatch gpu_watch_;
  std::string generator_;  // As the last call left it.

  // Kept until the report, so that a tensor that replaces one cannot be given its address.
  std::vector<at::Tensor> templates_;
};

}  // namespace
}  // namespace harness

int main() {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);  // So that the log is whole if the rank dies.
  try {
    harness::Rank().serve();
  } catch (const harness::ChannelClosed&) {
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
