// The reference subject with one bug planted in it, chosen by the environment variable PLANTED_BUG.
// Each bug represents a kind of defect that the harness must catch.
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <iostream>
#include <thread>

#include "shardproof/subject.h"

namespace shardproof {
namespace {

template <class Visit>
void for_each_leaf(State& state, const Visit& visit) {
  if (auto* dict = state.get_if<Dict>()) {
    for (auto& entry : *dict) for_each_leaf(entry.second, visit);
  } else if (auto* list = state.get_if<List>()) {
    for (State& item : *list) for_each_leaf(item, visit);
  } else {
    visit(state);
  }
}

template <class Leaf, class Visit>
void for_each(State& state, const Visit& visit) {
  for_each_leaf(state, [&](State& leaf) {
    if (auto* typed = leaf.get_if<Leaf>()) visit(*typed);
  });
}

std::vector<at::Tensor> plain_tensors(State state) {
  std::vector<at::Tensor> tensors;
  for_each<Tensor>(state, [&](const Tensor& tensor) { tensors.push_back(tensor.data); });
  return tensors;
}

// If it is on, sleeps when it is destroyed, so that the enclosing call takes 30% longer.
class Slowdown {
 public:
  explicit Slowdown(bool is_on) : is_on_(is_on) {}
  Slowdown(const Slowdown&) = delete;
  Slowdown& operator=(const Slowdown&) = delete;
  ~Slowdown() {
    if (is_on_) std::this_thread::sleep_for((std::chrono::steady_clock::now() - start_) * 0.3);
  }

 private:
  bool is_on_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

class Planted : public ReferenceSubject {
 public:
  State gather(const State& state, const GatherOptions& options, const Context& context) override {
    const Slowdown slowdown(is("gather_is_slow"));
    misbehave(context);
    State input = state;
    if (is("gather_does_not_wait")) {
      for_each<ShardedTensor>(input, [](ShardedTensor& tensor) { tensor.pending = nullptr; });
    }
    if (is("gather_ignores_strides")) {
      for_each<ShardedTensor>(input, [](ShardedTensor& tensor) {
        for (Shard& shard : tensor.shards) {
          shard.data = shard.data.as_strided({shard.data.numel()}, {1}).view(shard.data.sizes());
        }
      });
    }
    if (is("gather_refuses_scalars")) {
      for_each<Tensor>(input, [](const Tensor& tensor) {
        if (tensor.data.dim() == 0) throw std::runtime_error("scalars are not supported");
      });
    }
    if (is("gather_waits_on_plain")) {
      for_each<Tensor>(input, [](const Tensor& tensor) {
        if (!tensor.pending) throw std::runtime_error("a plain tensor has no wait()");
      });
    }
    State result = ReferenceSubject::gather(input, options, context);
    if (is("gather_is_cached")) {
      if (cache_.empty()) {
        for (const at::Tensor& tensor : plain_tensors(result)) cache_.push_back(tensor.clone());
      }
      plain_tensors(result)[0].copy_(cache_[0]);
    }
    if (is("gather_returns_early")) deliver_late(plain_tensors(result));
    if (is("gather_reverses_ranks")) {
      const at::Tensor whole = plain_tensors(result)[0];
      whole.copy_(whole.roll({whole.size(0) / 2}, {0}));
    }
    if (is("gather_flips_last_element")) plain_tensors(result)[0].view(-1).select(0, -1).neg_();
    if (is("gather_unties")) for_each<Tensor>(result, [](Tensor& t) { t.data = t.data.clone(); });
    if (is("gather_clears_source")) {
      for_each<ShardedTensor>(input, [](ShardedTensor& t) { t.shards[0].data.zero_(); });
    }
    if (is("gather_hoards")) plain_tensors(result)[0].new_ones({32 << 20});
    return result;
  }

  State local(const State& state, const Context& context) override {
    if (is("skip_beside_error") && context.group.rank() == 1) throw std::out_of_range("slip");
    if (is("local_is_missing") || is("skip_beside_error")) return Subject().local(state, context);
    if (is("local_is_slow_on_rank_1") && context.group.rank() == 1) {
      std::this_thread::sleep_for(std::chrono::milliseconds(300));
    }
    State result = ReferenceSubject::local(state, context);
    if (is("padding_exposed")) {
      for_each<Tensor>(result, [](Tensor& tensor) {
        const auto padded = static_cast<int64_t>(tensor.data.storage().nbytes() / sizeof(float));
        if (tensor.data.dim() == 1 && tensor.data.numel() == 0) {
          tensor.data = tensor.data.as_strided({padded}, {1}, 0);
        }
      });
    }
    return result;
  }

  State recv(int src, const RecvOptions& options, const Context& context) override {
    const Slowdown slowdown(is("send_is_slow"));
    if (is("recv_reuses_template")) {
      State shared = *options.like;
      ReferenceSubject::recv_into(shared, src, {}, context);
      return shared;
    }
    return ReferenceSubject::recv(src, options, context);
  }

  void recv_into(State& destination, int src, const FillOptions& options,
                 const Context& context) override {
    const Slowdown slowdown(is("send_is_slow"));
    if (is("recv_replaces_tensors")) {
      destination = ReferenceSubject::recv(src, {.like = &destination}, context);
      return;
    }
    try {
      ReferenceSubject::recv_into(destination, src, options, context);
    } catch (const Error&) {
      if (is("refusal_is_a_timeout")) std::this_thread::sleep_for(context.timeout);
      if (is("refusal_is_a_slip")) throw std::out_of_range("vector::at");
      if (is("refusal_spoils_template")) plain_tensors(destination)[0].zero_();
      if (!is("refusal_swallowed")) throw;
    }
    const std::vector<at::Tensor> tensors = plain_tensors(destination);
    if (is("recv_swaps_keys")) {
      const at::Tensor first = tensors[0].clone();
      tensors[0].copy_(tensors[1]);
      tensors[1].copy_(first);
    }
    if (is("recv_scribbles")) tensors[0].as_strided({1}, {1}, 0).zero_();
  }

  State broadcast(const State& state, int src, const MapLocation& map_location,
                  const Context& context) override {
    const Slowdown slowdown(is("broadcast_is_slow"));
    return ReferenceSubject::broadcast(
        state, src, is("map_location_ignored") ? MapLocation() : map_location, context);
  }

  void reshard(const State& state, State& destination, const ReshardOptions& options,
               const Context& context) override {
    ReshardOptions changed = options;
    if (is("reshard_forgets_a_receiver")) changed.dst.pop_back();
    if (is("reshard_takes_first_replica")) changed.replicas_from = options.src[0];
    ReferenceSubject::reshard(state, destination, changed, context);
  }

  void save(const State& state, const Path& folder, const SaveOptions& options,
            const Context& context) override {
    const Slowdown slowdown(is("save_is_slow"));
    if (is("save_does_nothing")) return;
    if (is("save_needs_a_new_folder") && std::filesystem::exists(folder)) std::raise(SIGSEGV);
    ReferenceSubject::save(state, folder,
                           is("save_takes_rank_0") ? SaveOptions{.replicas_from = 0} : options,
                           context);
  }

  void load_into(State& destination, const Path& folder, const LoadOptions& options,
                 const Context& context) override {
    const Slowdown slowdown(is("load_is_slow"));
    State loaded = destination;
    ReferenceSubject::load_into(loaded, folder, options, context);
    if (is("values_not_loaded")) return;
    if (is("meta_left")) {
      loaded.at("weight") = destination.at("weight");
      loaded.at("norm") = destination.at("norm");
    }
    destination = loaded;
  }

 private:
  bool is(std::string_view bug) const { return bug_ == bug; }

  void misbehave(const Context& context) const {
    if (context.group.rank() != 1) return;
    if (is("hangs") || is("crashes")) std::cout << "last words of " << ::getpid() << " <&>\x01\n";
    // Hang in a child process too, to test that no descendant of a rank outlives the run.
    if (is("hangs") && ::fork() >= 0) {
      while (true) ::pause();
    }
    if (is("crashes")) std::raise(SIGSEGV);
    if (is("exits")) std::exit(0);
  }

  // Zeroes the first tensor and restores it two seconds later, like a transfer that is still
  // running when the call returns.
  static void deliver_late(const std::vector<at::Tensor>& tensors) {
    std::thread([target = tensors.at(0), data = tensors[0].clone()] {
      std::this_thread::sleep_for(std::chrono::seconds(2));
      target.copy_(data);
    }).detach();
    tensors[0].zero_();
  }

  const char* chosen_ = std::getenv("PLANTED_BUG");
  std::string bug_ = chosen_ != nullptr ? chosen_ : "";
  std::vector<at::Tensor> cache_;
};

}  // namespace

std::unique_ptr<Subject> make_subject() {
  return std::make_unique<Planted>();
}

}  // namespace shardproof
