// The states that a rank holds, by name, and the verbs that change them.
#pragma once

#include <map>

#include "protocol/channel.h"
#include "ranks/cpp/job.h"
#include "shardproof/checkpoint.h"
#include "values/node.h"

namespace harness {

// Stands in for a collective in flight: the tensors hold poison until it is waited on.
class Delivery : public shardproof::Pending {
 public:
  explicit Delivery(std::vector<at::Tensor> tensors);

  void wait(std::chrono::milliseconds timeout) override;
  bool is_pending() const { return !targets_.empty(); }

 private:
  std::vector<at::Tensor> targets_;
  std::vector<at::Tensor> data_;
};

struct Held {
  shardproof::State state;
  std::vector<at::Tensor> watched;
};

class Holdings {
 public:
  Held* find(const std::string& name) const;
  shardproof::State& at(const std::string& name) const { return states_.at(name)->state; }

  // Replaces the state under all its names, if it exists.
  void put(const std::string& name, Held held);

  void alias(const std::string& name, const std::string& existing);

  // Poisons the memory that no other state shares. Without a name, drops all.
  void drop(const std::optional<std::string>& name);

  // Each tensor comes as the paths that lead to it.
  void unsettle(const std::string& name, const std::vector<std::vector<std::vector<Key>>>& tensors);
  void settle();

  // By checkpoint, until they are waited on.
  std::map<std::string, std::unique_ptr<shardproof::AsyncSave>> async_saves;
  std::map<std::string, std::unique_ptr<Job>> jobs;

 private:
  std::map<std::string, std::shared_ptr<Held>> states_;
  std::vector<std::shared_ptr<Delivery>> deliveries_;
};

}  // namespace harness
