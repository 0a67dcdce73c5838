// Reads a file that torch.save wrote: a pickle, and the storages that hold its tensors' data.
// Nothing that the pickle names is imported or called.
//
// Since PyTorch 1.6 such a file is a zip archive, with the entries data.pkl and data/NAME. The
// legacy format is a row of pickles (a magic number, a version, a description of the machine, the
// value, the storages' names), and then each storage: 8 bytes that count its elements, and those.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/pickle/pickle_reader.h"
#include "formats/zip/zip_reader.h"
#include "storage/byte_range.h"

namespace shardproof::detail {

enum class TorchFormat {
  zip,
  torchscript,  // A zip archive from torch.jit.save, which also has code and constants.
  legacy,
  pickle,  // A single pickle, as pickle.dump writes it.
};

// Tells the format from a file's first 32 bytes or more. A TorchScript archive counts as `zip`, and
// so does any other zip archive.
std::optional<TorchFormat> torch_format_of(std::string_view start);

// Errors are `corrupt`, `unsupported` or `io`. It is not thread-safe.
class TorchArchive {
 public:
  // Checks the file's structure, parses the pickle, and checks that each storage is there and long
  // enough. It reads no storage.
  explicit TorchArchive(const ByteRange& file);

  TorchFormat format() const { return format_; }
  const std::shared_ptr<OwnedPickle>& pickle() const { return pickle_; }

  // The zip entries, or a legacy file's storages under the same names, in the order of their bytes.
  std::vector<std::string> entries() const;
  int64_t size_of(const std::string& entry) const;
  EntryReader open(const std::string& entry) const;

  // Opens an entry to read only a part of it. Many tensors may be views of one storage, so its
  // checksum is compared here, the first time, and not again by each reader.
  EntryReader open_checked(const std::string& entry);

 private:
  void read_zip(const ByteRange& file);
  void read_legacy(const ByteRange& file);

  TorchFormat format_;
  std::optional<ZipReader> zip_;
  std::map<std::string, ByteRange> storages_;  // Those of a legacy file, by entry.
  std::vector<std::string> storage_order_;
  std::shared_ptr<OwnedPickle> pickle_;
  std::map<std::string, std::optional<Error>> checked_;  // What `open_checked` found.
  // The latest entry that it opened, so that a deflated one is not inflated for each view.
  std::optional<std::pair<std::string, EntryReader>> latest_;
};

}  // namespace shardproof::detail
