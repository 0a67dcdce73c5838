// Putting a checkpoint's files into this host's page cache, or out of it, before a timed read.
#pragma once

#include <filesystem>

namespace harness {

void prepare_page_cache(const std::filesystem::path& checkpoint, bool cold);

}  // namespace harness
