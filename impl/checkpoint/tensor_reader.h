// Copies boxes out of one stored tensor through a bounded buffer, whatever strides it was saved
// with.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "formats/pickle/torch_pickle.h"
#include "formats/zip/zip_reader.h"
#include "layout/view.h"

namespace shardproof::detail {

// The scratch buffer that stored bytes are read into, and the function that copies them on to their
// destination. Many readers can share one, on a single thread.
class Copier {
 public:
  using Copy = std::function<void(const View& to, const View& from)>;

  // Small enough to stay in the cache between the read, the checksum and the copy.
  static constexpr int64_t kScratchBytes = 1 << 20;

  // `copy` must resolve the source's `conj` and `neg`. The default can neither convert dtypes nor
  // write to a device.
  explicit Copier(Copy copy = copy_resolved_on_host) : copy(std::move(copy)) {}

  std::byte* scratch();

  const Copy copy;

 private:
  std::unique_ptr<std::byte[]> scratch_;
};

// The messages of its errors begin with `name`.
class TensorReader {
 public:
  // A box of the stored tensor, and a view of the same size to copy it to.
  struct Part {
    Box box;
    View to;
  };

  // The tensor must lie inside the storage. The copier must outlive the reader.
  TensorReader(std::string name, StoredTensor tensor, EntryReader storage, Copier& copier);

  // The values are not verified until `finish` has returned.
  void read(std::span<const Part> parts);

  // Reads the rest of the storage, if that is needed to compare its checksum.
  void finish();

  // Call this if an earlier reader has verified the same storage.
  void skip_checksum() { storage_.skip_checksum(); }

 private:
  class Walk;

  std::string name_;
  StoredTensor tensor_;
  EntryReader storage_;
  Copier* copier_;
};

// Throws Error (corrupt) if the tensor reaches outside a storage of that size.
void check_inside_storage(const StoredTensor& tensor, int64_t storage_bytes);

// Zero strides can make a few bytes stand for any number. Throws Error (unsupported) if the tensor
// is over 1 GiB larger than its storage.
void check_expansion(const StoredTensor& tensor, int64_t storage_bytes);

}  // namespace shardproof::detail
