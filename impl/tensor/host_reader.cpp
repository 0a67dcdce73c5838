#include "tensor/host_reader.h"

#include "base/crc32.h"
#include "tensor/device_copies.h"

namespace shardproof::detail {
namespace {

// Small enough to stay in the cache between a checksum and a write.
constexpr int64_t kRunBytes = 1 << 20;

}  // namespace

void HostReader::stream(const View& view, const std::function<void(std::string_view)>& consume) {
  if (view.bytes() == 0) return;
  if (!view.device.is_host()) {
    return download(view, [&](const Box&, const View& copy) { stream(copy, consume); });
  }
  if (view.is_contiguous_bytes()) {
    const std::string_view all(reinterpret_cast<const char*>(view.data), view.bytes());
    for (size_t done = 0; done < all.size(); done += kRunBytes) {
      consume(all.substr(done, kRunBytes));
    }
    return;
  }
  if (!buffer_.owner) buffer_ = allocate_buffer(kRunBytes);
  for (const Box& slab : slabs(whole(view.size), kRunBytes / view.dtype->size)) {
    const View staged = row_major_view(buffer_.data, slab.size, view.dtype);
    copy_values(staged, view.part(slab));
    consume(std::string_view(reinterpret_cast<const char*>(staged.data), staged.bytes()));
  }
}

uint32_t HostReader::checksum(const View& view) {
  uint32_t crc = 0;
  stream(view, [&](std::string_view run) { crc = crc32(run, crc); });
  return crc;
}

}  // namespace shardproof::detail
