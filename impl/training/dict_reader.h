// Reads typed values from a dict in a module's or an optimizer's state. Its errors name the
// operation and the path.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "shardproof/error.h"
#include "shardproof/state.h"

namespace shardproof::detail {

// It remembers which keys have been read, so that the caller can keep or refuse the rest. An
// integer key is looked up by its digits, since PyTorch's checkpoints store it as a string. The
// dict must outlive the reader. Methods throw Error.
class DictReader {
 public:
  // `operation` and `path`, which is the dict's own, are for messages. Throws if `dict` is no dict.
  DictReader(const char* operation, std::string path, const State& dict);

  // If the key is absent, `find` returns null and `require` throws.
  const State* find(const std::string& key);
  const State& require(const std::string& key);
  // Returns a reader for `value`, a dict that was found under `key`.
  DictReader dict(const std::string& key, const State& value) const;

  double number(const std::string& key);  // Accepts what `number_in` does.
  bool flag(const std::string& key, bool otherwise);
  const std::vector<State>& sequence(const std::string& key);

  // Returns a tensor, which must have the shape and dtype of `like`. Waits for it if it is pending.
  at::Tensor tensor(const std::string& key, const at::Tensor& like);

  // The entries that have not been read.
  Dict unread() const;
  // Throws Error (unexpected_key) if there is such an entry.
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

// The value of a float, an integer or a real tensor of one element; otherwise nothing.
std::optional<double> number_in(const State& value);

}  // namespace shardproof::detail
