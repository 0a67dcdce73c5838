#include "formats/zip/compression.h"

#include <libdeflate.h>
#include <zstd.h>

#include <algorithm>
#include <memory>
#include <new>
#include <string>
#include <utility>

#include "base/errors.h"

namespace shardproof::detail {
namespace {

constexpr int64_t kBlockBytes = 128 << 10;
constexpr int64_t kHeadBytes = 1 << 20;
constexpr int64_t kMaxInflatedBytes = int64_t{1} << 30;

class ZstdDecoder {
 public:
  explicit ZstdDecoder(ByteRange stream) : stream_(std::move(stream)) {
    if (!context_) throw std::bad_alloc();
  }

  int64_t position() const { return position_; }

  // Returns how many bytes it wrote, which is fewer only at the end.
  int64_t read(void* out, int64_t bytes) {
    ZSTD_outBuffer output{out, static_cast<size_t>(bytes), 0};
    while (output.pos < output.size) {
      if (input_.pos == input_.size) refill();
      const bool is_drained = input_.size == 0;
      if (is_drained && !is_inside_frame_) break;
      const size_t before = output.pos;
      const size_t result = ZSTD_decompressStream(context_.get(), &output, &input_);
      if (ZSTD_isError(result)) {
        throw_corrupt(std::string("the record's zstd stream is damaged: ") +
                      ZSTD_getErrorName(result));
      }
      is_inside_frame_ = result != 0;
      if (is_drained && is_inside_frame_ && output.pos == before) {
        throw_corrupt("the record's zstd stream ends too early");
      }
    }
    position_ += static_cast<int64_t>(output.pos);
    return static_cast<int64_t>(output.pos);
  }

 private:
  void refill() {
    block_ = stream_.read(fetched_, std::min(kBlockBytes, stream_.size() - fetched_));
    fetched_ += std::ssize(block_);
    input_ = {block_.data(), block_.size(), 0};
  }

  ByteRange stream_;
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  std::string block_;
  ZSTD_inBuffer input_{};
  int64_t fetched_ = 0;
  int64_t position_ = 0;
  bool is_inside_frame_ = false;
};

// Keeps the start and the end of the contents in memory, because a zip reader jumps between the
// directory at the end and the small entries at the start.
class ZstdFile final : public InputFile {
 public:
  explicit ZstdFile(ByteRange stream) : stream_(std::move(stream)) {
    ZstdDecoder decoder(stream_);
    for (std::string block(kBlockBytes, '\0'); std::ssize(block) == kBlockBytes;) {
      block.resize(decoder.read(block.data(), kBlockBytes));
      if (std::ssize(head_) < kHeadBytes) head_ += block;
      tail_.erase(0, std::max<int64_t>(std::ssize(tail_) - kBlockBytes, 0));
      tail_ += block;
    }
    size_ = decoder.position();
  }

  int64_t size() const override { return size_; }

  void read(int64_t offset, void* out, int64_t bytes) const override {
    const int64_t tail_start = size_ - std::ssize(tail_);
    if (offset + bytes <= std::ssize(head_)) {
      head_.copy(static_cast<char*>(out), bytes, offset);
    } else if (offset >= tail_start) {
      tail_.copy(static_cast<char*>(out), bytes, offset - tail_start);
    } else {
      seek(offset);
      decode(out, bytes);
    }
  }

 private:
  void seek(int64_t offset) const {
    if (!decoder_ || decoder_->position() > offset)
      decoder_ = std::make_unique<ZstdDecoder>(stream_);
    for (std::string skipped; decoder_->position() < offset;) {
      skipped.resize(std::min(offset - decoder_->position(), kBlockBytes));
      decode(skipped.data(), std::ssize(skipped));
    }
  }

  void decode(void* out, int64_t bytes) const {
    if (decoder_->read(out, bytes) != bytes) throw_corrupt("the record changed while it was read");
  }

  ByteRange stream_;
  std::string head_;
  std::string tail_;
  int64_t size_;
  mutable std::unique_ptr<ZstdDecoder> decoder_;
};

}  // namespace

ByteRange zstd_contents(ByteRange stream) {
  return ByteRange(std::make_shared<ZstdFile>(std::move(stream)));
}

ByteRange inflated(const ByteRange& stream, int64_t size) {
  const auto damaged = [] { throw_corrupt("a deflated entry is damaged"); };
  if (size < 0 || size / kMaxDeflateRatio > stream.size()) damaged();
  if (std::max(size, stream.size()) > kMaxInflatedBytes) {
    throw Error(ErrorKind::unsupported,
                "it has a deflated entry of more than 1 GiB; zip it without compression");
  }
  const std::string input = stream.read(0, stream.size());
  const auto output = std::make_shared<std::string>(size, '\0');
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> context(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!context) throw std::bad_alloc();
  if (libdeflate_deflate_decompress(context.get(), input.data(), input.size(), output->data(), size,
                                    nullptr) != LIBDEFLATE_SUCCESS) {
    damaged();
  }
  return ByteRange(output);
}

}  // namespace shardproof::detail
