#include "checkpoint/tensor_reader.h"

#include <absl/container/inlined_vector.h>

#include <utility>

#include "base/errors.h"
#include "layout/cover.h"

namespace shardproof::detail {
namespace {

// Skipping fewer bytes than this is not worth another read.
constexpr int64_t kSmallestGap = 16 << 10;

}  // namespace

std::byte* Copier::scratch() {
  static_assert(__STDCPP_DEFAULT_NEW_ALIGNMENT__ >= 16, "the buffer holds elements of any dtype");
  if (!scratch_) scratch_ = std::make_unique_for_overwrite<std::byte[]>(kScratchBytes);
  return scratch_.get();
}

// Carries out one call of `read`, in slabs of the storage that fit the scratch buffer.
class TensorReader::Walk {
 public:
  Walk(TensorReader& reader, std::span<const Part> parts)
      : tensor_(reader.tensor_),
        storage_(reader.storage_),
        copier_(*reader.copier_),
        parts_(parts),
        wanted_(boxes_of(parts)) {}

  // Halves the box until it fits the buffer. Halving along the largest stride visits a dense
  // storage in order, however its dimensions are permuted.
  void read(Box box) {
    const absl::InlinedVector<int, 1> parts = wanted_.overlapping(box);
    if (parts.empty()) return;
    if (parts.size() == 1) box = intersection(box, parts_[parts[0]].box);
    const View stored{copier_.scratch(), box.size,   tensor_.stride, tensor_.dtype, {},
                      tensor_.conj,      tensor_.neg};
    int64_t first = tensor_.offset;
    for (size_t d = 0; d < box.size.size(); ++d) first += box.offset[d] * tensor_.stride[d];
    first *= tensor_.dtype->size;

    size_t widest = 0;
    for (size_t d = 0; d < box.size.size(); ++d) {
      if (box.size[d] > 1 && (box.size[widest] == 1 || stored.stride[d] > stored.stride[widest])) {
        widest = d;
      }
    }
    const int64_t extent = stored.extent();
    const bool has_gaps = !box.size.empty() && box.size[widest] > 1 &&
                          (extent - stored.bytes()) / (box.size[widest] - 1) >= kSmallestGap;
    if (extent <= Copier::kScratchBytes && !(has_gaps && storage_.can_skip(first + extent))) {
      return read_slab(box, first, stored, parts);
    }
    Box half = box;
    half.size[widest] /= 2;
    read(half);
    half.offset[widest] += half.size[widest];
    half.size[widest] = box.size[widest] - half.size[widest];
    read(std::move(half));
  }

 private:
  static absl::InlinedVector<const Box*, 1> boxes_of(std::span<const Part> parts) {
    absl::InlinedVector<const Box*, 1> boxes;
    for (const Part& part : parts) boxes.push_back(&part.box);
    return boxes;
  }

  // `stored` is the slab as it would lie in the scratch buffer, and `first` is the offset of its
  // first byte in the storage.
  void read_slab(const Box& slab, int64_t first, const View& stored,
                 const absl::InlinedVector<int, 1>& parts) {
    bool staged = false;
    for (int i : parts) {
      const Box shared = intersection(parts_[i].box, slab);
      const View to = parts_[i].to.part(relative_to(shared, parts_[i].box.offset));
      if (parts.size() == 1 && to.dtype == stored.dtype && to.device.is_host() &&
          to.is_contiguous_bytes() && stored.is_contiguous_bytes()) {
        return storage_.read(first, to.data, stored.extent());
      }
      if (!std::exchange(staged, true)) storage_.read(first, stored.data, stored.extent());
      copier_.copy(to, stored.part(relative_to(shared, slab.offset)));
    }
  }

  const StoredTensor& tensor_;
  EntryReader& storage_;
  Copier& copier_;
  std::span<const Part> parts_;
  BoxSet wanted_;
};

TensorReader::TensorReader(std::string name, StoredTensor tensor, EntryReader storage,
                           Copier& copier)
    : name_(std::move(name)),
      tensor_(std::move(tensor)),
      storage_(std::move(storage)),
      copier_(&copier) {
  // The stride of a dimension with one index means nothing, so it may be anything.
  for (size_t d = 0; d < tensor_.size.size(); ++d) {
    if (tensor_.size[d] == 1) tensor_.stride[d] = 0;
  }
}

void TensorReader::read(std::span<const Part> parts) {
  if (volume(tensor_.size) == 0) return;
  with_context(name_, [&] { Walk(*this, parts).read(whole(tensor_.size)); });
}

void TensorReader::finish() {
  with_context(name_, [&] { storage_.finish(); });
}

void check_inside_storage(const StoredTensor& tensor, int64_t storage_bytes) {
  if (volume(tensor.size) == 0) return;
  int64_t last = tensor.offset;
  bool valid = last >= 0;
  for (size_t d = 0; valid && d < tensor.size.size(); ++d) {
    int64_t reach = 0;
    valid = tensor.stride[d] >= 0 &&
            !__builtin_mul_overflow(tensor.size[d] - 1, tensor.stride[d], &reach) &&
            !__builtin_add_overflow(last, reach, &last);
  }
  if (!valid || last >= storage_bytes / tensor.dtype->size) {
    throw_corrupt("the tensor reaches outside its storage");
  }
}

void check_expansion(const StoredTensor& tensor, int64_t storage_bytes) {
  if (volume(tensor.size) * tensor.dtype->size - storage_bytes <= kMaxPickleBytes) return;
  throw Error(ErrorKind::unsupported, "the tensor of shape " + to_text(tensor.size) +
                                          " is over 1 GiB larger than its storage");
}

}  // namespace shardproof::detail
