// Reading a dict of a training state, with errors that name the operation and the path.
#pragma once

#include <string>

#include "shardproof/error.h"
#include "shardproof/state.h"

namespace shardproof::detail {

// Remembers which keys have been asked for. Integer keys are found by their digits, since a
// checkpoint of PyTorch's keeps no more. The dict must outlive it. Methods throw Error.
class Entries {
 public:
  Entries(const char* operation, std::string path, const State& dict);

  const State* find(const std::string& key);
  const State& require(const std::string& key);
  Entries dict(const std::string& key, const State& value) const;

  double number(const std::string& key);  // A float, an int or a tensor of one element.
  bool flag(const std::string& key, bool otherwise);
  const std::vector<State>& sequence(const std::string& key);

  // Finished, and of the same shape and dtype as `like`.
  at::Tensor tensor(const std::string& key, const at::Tensor& like);

  Dict unread() const;
  void refuse_unread(const std::string& because) const;
  [[noreturn]] void fail(ErrorKind kind, const std::string& key, const std::string& cause) const;

 private:
  std::string path_of(const std::string& key) const;

  const char* operation_;
  std::string path_;
  const Dict* dict_;
  std::unordered_map<std::string, size_t> positions_;
  std::vector<bool> is_read_;
};

std::optional<double> number_in(const State& value);

}  // namespace shardproof::detail
