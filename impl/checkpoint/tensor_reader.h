// Copies boxes out of one stored tensor, in any strides, through a bounded buffer.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "formats/pickle/torch_pickle.h"
#include "formats/zip/zip_reader.h"
#include "layout/view.h"

namespace shardproof::detail {

// How values get from a buffer on the host to where they are wanted.
class Copier {
 public:
  using Copy = std::function<void(const View& to, const View& from)>;

  // Small enough to stay in the cache between the read, the checksum and the copy.
  static constexpr int64_t kScratchBytes = 1 << 20;

  // `copy` must resolve the source's `conj` and `neg`. The default neither converts nor leaves the
  // host.
  explicit Copier(Copy copy = copy_resolved_on_host) : copy(std::move(copy)) {}

  std::byte* scratch();

  const Copy copy;

 private:
  std::unique_ptr<std::byte[]> scratch_;
};

// Its errors begin with `name`.
class TensorReader {
 public:
  struct Part {
    Box box;
    View to;  // Of that size.
  };

  // The tensor must lie inside the storage. The copier must outlive the reader.
  TensorReader(std::string name, StoredTensor tensor, EntryReader storage, Copier& copier);

  // What it copies is unchecked until `finish` has returned.
  void read(std::span<const Part> parts);

  // Reads the rest of the storage, if that is needed to compare its checksum.
  void finish();

  // For a storage that an earlier reader has finished.
  void skip_checksum() { storage_.skip_checksum(); }

 private:
  class Walk;

  std::string name_;
  StoredTensor tensor_;
  EntryReader storage_;
  Copier* copier_;
};

// Throws Error (corrupt) if it does not.
void check_inside_storage(const StoredTensor& tensor, int64_t storage_bytes);

}  // namespace shardproof::detail
