// The main program of every C++ subject. It answers the warden's requests, as docs/protocol.md
// describes.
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
#include "ranks/cpp/floors.h"
#include "ranks/cpp/fork_server.h"
#include "ranks/cpp/gpu_monitor.h"
#include "ranks/cpp/gpus.h"
#include "ranks/cpp/operations.h"
#include "ranks/cpp/raw_memory.h"
#include "ranks/cpp/stacks.h"
#include "ranks/cpp/state_builder.h"
#include "ranks/cpp/state_report.h"

namespace harness {
namespace {

using shardproof::NotImplemented;

constexpr std::chrono::seconds kConnectTimeout(50);

// Seeds LibTorch's global generator. The seed is the same in every case, so a load that restores
// the saved generator does not count as changing it.
constexpr uint64_t kGeneratorSeed = 1;

// Returns freed memory to the system before a timed call, so that the memory which the call
// allocates is really new. glibc puts off sorting freed blocks until later allocations, each of
// which handles up to 10,000. The loop does that work now, so that the call does not pay for the
// blocks that the last report freed.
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

// Answers the warden's requests, one at a time, until the channel closes.
class RankServer {
 public:
  [[noreturn]] void serve() {
    while (true) {
      const Json message = channel_.receive();
      try {
        answer(message);
      } catch (const NotImplemented& reason) {
        send_failure("skip", reason.what());
      } catch (const c10::OutOfMemoryError& error) {
        send_failure("skip", std::string("the GPU has no room for the case's states: ") +
                                 error.what_without_backtrace());
      } catch (const std::exception& error) {
        const std::optional<std::string> failure = gpu_failure();
        send_failure(failure ? "crash" : "fault", failure.value_or(error.what()));
      }
    }
  }

 private:
  // Answers the current request with "skip", "crash" or "fault" (the protocol's key for a failure
  // of the rank's own code).
  void send_failure(const char* how, const std::string& cause) {
    // Consume the rest of the request first: the warden reads no answer until it has written it
    // all.
    channel_.read_payload();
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
                    : verb == "call" ? answer_call(message)
                                     : edit(message));
    }
  }

  Json hello(const Json& message) {
    uses_nccl_ = message.at("backend") == "nccl";
    interface_ = message.value("interface", "lo");
    rank_ = message.at("rank");
    meeting_folder_ = message.at("meeting_folder").get<std::string>();
    write_stacks_on_signal(message.at("stack_signal"), message.at("stack_file"));
    // make_subject is called even for the floors, because it may install a stand-in device.
    subject_ = shardproof::make_subject();
    if (std::getenv(kFloorsVariable) != nullptr) subject_ = make_floor_subject();
    Json answer;
    set_up_gpus(message, channel_, answer);
    device_ = device_named(message.at("device"));
    answer["protocol"] = kProtocolVersion;
    answer["versions"] = {{"torch", TORCH_VERSION},
                          {"backend", uses_nccl_ ? shardproof::accelerator()->backend_version()
                                                 : "gloo of torch " TORCH_VERSION}};
    for (const Call& call : one_of_each<Call>()) {
      if (!std::holds_alternative<call::Wait>(call))
        answer["functions"].push_back(info_of(call).name);
    }
    answer["stacks"] = true;
    return answer;
  }

  void join(const std::vector<int>& members) {
    // Every rank, member or not, sees the same groups in the same order. So all ranks give a group
    // the same number, and its members meet in the same file.
    const auto [entry, is_new] = groups_.try_emplace(members);
    if (is_new && std::ranges::count(members, rank_) > 0) {
      const auto file = meeting_folder_ / ("group-" + std::to_string(groups_.size()));
      const shardproof::GroupOptions options{.ranks = members, .timeout = kConnectTimeout};
      entry->second = uses_nccl_ ? shardproof::Group::nccl(file, rank_, options, interface_)
                                 : shardproof::Group::gloo(file, rank_, options, interface_);
      if (!device_.is_cpu()) warm_up(*entry->second);
    }
    group_ = entry->second;
  }

  // Handles the verbs that set up a case or change the stored states. Their answer is empty.
  Json edit(const Json& message) {
    const std::string verb = message.at("verb");
    const std::string name = message.value("state", "");
    if (verb == "group") {
      store_.jobs.clear();
      at::Generator(at::detail::getDefaultCPUGenerator()).set_current_seed(kGeneratorSeed);
      generator_ = generator_state();
      join(message.at("members").get<std::vector<int>>());
    } else if (verb == "job") {
      store_.jobs[message.at("job")] = make_job(message, group_.value(), device_);
    } else if (verb == "build") {
      store_.put(name, build_state(message, channel_));
    } else if (verb == "overwrite") {
      overwrite_state(store_.at(name), message.at("tree").get<Node>(), channel_);
    } else if (verb == "alias") {
      store_.alias(name, message.at("of"));
    } else if (verb == "drop") {
      store_.drop(message.contains("state") ? std::optional(name) : std::nullopt);
      if (!message.contains("state")) release_cached_gpu_memory();
    } else if (verb == "unsettle") {
      store_.make_pending(name, parse_paths(message.at("tensors")));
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

  Json answer_call(const Json& message) {
    const Call call = decode_call(message);
    const auto timeout = std::chrono::ceil<std::chrono::milliseconds>(
        std::chrono::duration<double>(message.at("timeout").get<double>()));
    const shardproof::State options = to_state(message.at("options").get<Node>());
    group_.value().set_timeout(timeout);
    const std::optional<std::string> destination = destination_of(call);
    if (const StoredState* into = destination ? store_.find(*destination) : nullptr) {
      collect_local_tensors(into->state, templates_);
    }
    const bool has_barrier = message.value("gated", false);
    if (has_barrier) release_free_memory();
    gpu_monitor_.start(message);
    if (has_barrier) {
      gpu_monitor_.drain();
      channel_.send(Json::object());
      channel_.receive();
    }
    const auto start = Clock::now();
    const auto thrown = make_call(*subject_, call, {*group_, options, timeout, device_}, store_);
    Json answer = Json::object();
    if (thrown) {
      if (const auto failure = gpu_failure()) return {{"crash", *failure}};
      answer["raised"] = {{"type", thrown->type},
                          {"message", thrown->message},
                          {"kind", thrown->kind},
                          {"category", thrown->category}};
    } else {
      if (has_barrier) gpu_monitor_.drain();
      answer["seconds"] = std::chrono::duration<double>(Clock::now() - start).count();
    }
    if (const std::string now = generator_state(); std::exchange(generator_, now) != now) {
      answer["changed_generators"] = Json::array({"torch"});
    }
    gpu_monitor_.finish(answer);
    return answer;
  }

  // Reads the call's result first, and only then completes the pending collectives and reads the
  // other states. So a result that is not ready yet is reported as it is.
  void report(const Json& message) {
    Json states = Json::object();
    for (const bool is_result : {true, false}) {
      for (const Json& name : message.at("states")) {
        const StoredState* stored = store_.find(name);
        if (stored != nullptr && (name == message.at("result")) == is_result) {
          states[name.get<std::string>()] = reporter_.describe(*stored);
        }
      }
      store_.complete_pending();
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
  StateStore store_;
  Reporter reporter_;
  GpuMonitor gpu_monitor_;
  // The state of the global generator after the last call, to detect a call that changes it.
  std::string generator_;

  // The tensors that a destination state had before a call. They stay alive until the next report,
  // so that a tensor which replaces one of them cannot get the same address.
  std::vector<at::Tensor> templates_;
};

}  // namespace
}  // namespace harness

int main(int argc, char** argv) {
  // Flush each line, so that the log is complete if the rank dies.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    if (argc == 3 && std::string_view(argv[1]) == "--fork-server") harness::serve_forks(argv[2]);
    harness::RankServer().serve();
  } catch (const harness::ChannelClosed&) {
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
