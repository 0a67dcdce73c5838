#include "warden/page_cache.h"

#include <fcntl.h>

#include "faults/damage.h"
#include "protocol/descriptor.h"

namespace harness {

void prepare_page_cache(const std::filesystem::path& checkpoint, bool cold) {
  std::string buffer(1 << 20, '\0');
  for (const std::filesystem::path& path : files_of(checkpoint)) {
    const std::string reading = "read " + path.string();
    const Descriptor file(checked(::open(path.c_str(), O_RDONLY | O_CLOEXEC), reading));
    // Dirty pages cannot be dropped, and writing them back would compete with the read.
    ::fdatasync(file.get());
    if (cold) {
      ::posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED);
    } else {
      while (checked(::read(file.get(), buffer.data(), buffer.size()), reading) > 0) continue;
    }
  }
}

}  // namespace harness
