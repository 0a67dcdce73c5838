#include "checkpoint/torch_file.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"

namespace shardproof::detail {

TorchFile::TorchFile(std::string name, const ByteRange& file,
                     const std::optional<std::string>& root_key)
    : name_(std::move(name)), archive_(with_context(name_, [&] { return TorchArchive(file); })) {
  leaves_ = with_context(name_, [&] { return flatten(pickle()->pickle, root_key); });
  for (FlatLeaf& leaf : leaves_) {
    if (!leaf.tensor) continue;
    leaf.tensor->storage.insert(0, "data/");
    with_context("'" + leaf.key + "' in " + name_, [&] {
      check_inside_storage(*leaf.tensor, archive_.size_of(leaf.tensor->storage));
    });
  }
  if (format() == TorchFormat::torchscript) add_script_entries();
}

// A .debug_pkl only says where in the user's source each line of code came from.
void TorchFile::add_script_entries() {
  for (const std::string& entry : entries()) {
    const bool is_content =
        entry.starts_with("code/") || entry.starts_with("constants") || entry.starts_with("extra/");
    if (!is_content || entry.ends_with(".debug_pkl") || entry.ends_with('/')) continue;
    const Shape size{archive_.size_of(entry)};
    if (!checked_bytes(size, 1)) throw_corrupt(name_ + ": the zip directory is damaged");
    leaves_.push_back({entry, StoredTensor{byte_dtype(), entry, size, {1}}});
  }
}

TensorReader TorchFile::open(const FlatLeaf& leaf) {
  const StoredTensor& tensor = *leaf.tensor;
  const std::string name = "'" + leaf.key + "' in " + name_;
  EntryReader storage = with_context(name, [&] {
    const int64_t stored = archive_.size_of(tensor.storage);
    check_expansion(tensor, stored);
    // A tensor that fills its storage has the checksum compared in the same pass as it is read.
    const bool fills = volume(tensor.size) * tensor.dtype->size == stored;
    return fills ? archive_.open(tensor.storage) : archive_.open_checked(tensor.storage);
  });
  return {name, tensor, std::move(storage), copier_};
}

bool TorchFile::verify(const std::string& entry, const std::function<void(int64_t)>& on_read) {
  constexpr int64_t kStepBytes = 256 << 10;  // It stays in the cache for the checksum.
  try {
    EntryReader reader = archive_.open(entry);
    for (int64_t done = 0; done < reader.size(); done += kStepBytes) {
      const int64_t bytes = std::min(reader.size() - done, kStepBytes);
      reader.read(done, copier_.scratch(), bytes);
      on_read(bytes);
    }
    reader.finish();
    return reader.has_checksum() || reader.size() == 0;
  } catch (const Error& error) {
    const auto user = std::ranges::find_if(leaves_, [&](const FlatLeaf& leaf) {
      return leaf.tensor && leaf.tensor->storage == entry;
    });
    const std::string key = user == leaves_.end() ? "" : "'" + user->key + "' in ";
    throw Error(error.kind(), key + name_ + ": " + error.what());
  }
}

}  // namespace shardproof::detail
