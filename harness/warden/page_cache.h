// Controlling this host's page cache before a timed load.
#pragma once

#include <filesystem>

namespace harness {

// Drops the checkpoint's files from the page cache if `cold`, and otherwise reads them into it.
// Throws std::system_error if a file cannot be read.
void prepare_page_cache(const std::filesystem::path& checkpoint, bool cold);

}  // namespace harness
