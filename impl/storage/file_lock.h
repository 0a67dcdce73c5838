// Locks that keep two processes from saving to one folder at once, also over NFS.
#pragma once

#include <filesystem>
#include <memory>

namespace shardproof::detail {

// Implements FileSystem::lock with a POSIX lock. The file exists while the lock is held, and stays
// behind, unlocked, if the process dies. A child that is forked meanwhile does not hold the lock.
std::shared_ptr<void> lock_file(const std::filesystem::path& path);

}  // namespace shardproof::detail
