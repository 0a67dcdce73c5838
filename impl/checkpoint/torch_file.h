// Presents a torch.save archive as tensors and plain values under flat keys, and reads the tensors
// through a bounded buffer. Its errors name the file and, where there is one, the key.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/tensor_reader.h"
#include "formats/pickle/flatten.h"
#include "formats/torch_save/torch_archive.h"

namespace shardproof::detail {

// It must outlive the TensorReaders that it returns, and is not thread-safe.
class TorchFile {
 public:
  // `name` is for messages. The keys start with `root_key`, if there is one. It reads no tensor's
  // data. Throws Error (corrupt, unsupported, io).
  TorchFile(std::string name, const ByteRange& file,
            const std::optional<std::string>& root_key = {});

  const std::string& name() const { return name_; }
  TorchFormat format() const { return archive_.format(); }

  // The leaves' plain values belong to it, and it may outlive this object.
  const std::shared_ptr<OwnedPickle>& pickle() const { return archive_.pickle(); }

  // Each tensor lies inside its `storage`, which here is the whole name of an entry. The code and
  // constants of a TorchScript archive come last, as tensors of bytes.
  const std::vector<FlatLeaf>& leaves() const { return leaves_; }

  TensorReader open(const FlatLeaf& leaf);

  std::vector<std::string> entries() const { return archive_.entries(); }

  // Reads every byte of an entry, and calls `on_read` with the size of each part that it has read.
  // Returns whether the bytes had a checksum.
  bool verify(const std::string& entry, const std::function<void(int64_t)>& on_read);

 private:
  void add_script_entries();

  std::string name_;
  TorchArchive archive_;
  std::vector<FlatLeaf> leaves_;
  Copier copier_;
};

}  // namespace shardproof::detail
