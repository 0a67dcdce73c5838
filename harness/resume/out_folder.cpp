#include "resume/out_folder.h"

#include <deque>

namespace harness::resume {

namespace fs = std::filesystem;

std::string parent_path_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "" : path.substr(0, slash);
}

bool is_at_or_under(const std::string& path, const std::string& folder) {
  return folder.empty() ||
         (path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/'));
}

void empty_folder(const fs::path& folder) {
  // The program may have replaced the folder itself, and a link must not be followed.
  if (!fs::is_directory(fs::symlink_status(folder))) {
    fs::remove(folder);
    fs::create_directory(folder);
  }
  fs::permissions(folder, fs::perms::owner_all, fs::perm_options::add);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (fs::is_directory(entry.symlink_status())) empty_folder(entry);
    fs::remove(entry);
  }
}

std::optional<std::string> PathResolver::inside(const std::string& absolute) const {
  if (!is_at_or_under(absolute, out_)) return std::nullopt;
  return absolute.substr(std::min(absolute.size(), out_.size() + 1));
}

ResolvedPath PathResolver::walk(const fs::path& path, pid_t thread, bool follows_link) const {
  constexpr int kMostLinks = 40;
  ResolvedPath resolved;
  fs::path done = "/";
  std::deque<fs::path> left(path.begin(), path.end());
  for (int links = 0; !left.empty();) {
    fs::path part = std::move(left.front());
    left.pop_front();
    if (done == "/proc" && (part == "self" || part == "thread-self")) part = std::to_string(thread);
    if (part.empty() || part == ".") continue;
    done = part == ".." ? done.parent_path() : done / part;
    if (left.empty() && !follows_link) break;
    std::error_code not_a_link;
    const fs::path target = fs::read_symlink(done, not_a_link);
    if (not_a_link || ++links > kMostLinks) continue;
    if (const auto link = inside(done)) resolved.links.push_back(*link);
    done = done.parent_path();
    left.insert(left.begin(), target.begin(), target.end());
  }
  resolved.absolute = done;
  resolved.inside = inside(resolved.absolute);
  return resolved;
}

ResolvedPath PathResolver::resolve(const std::string& path, pid_t thread, bool follows_link) {
  if (!path.starts_with('/')) return {path};  // A pipe or a socket.
  const std::string folder = parent_path_of(path);
  const std::string name = path.substr(folder.size());
  if (name.size() > 3 && !path.starts_with("/proc/") && !path.starts_with("/dev/")) {
    auto known = outside_folders_.find(folder);
    if (known == outside_folders_.end()) {
      // A folder that does not exist yet may still become a link into {out}.
      const ResolvedPath real = walk(folder, thread, true);
      std::error_code missing;
      if (!real.inside && real.links.empty() && fs::is_directory(real.absolute, missing)) {
        known = outside_folders_.emplace(folder, real.absolute == "/" ? "" : real.absolute).first;
      }
    }
    if (known != outside_folders_.end() && known->second + name != out_) {
      return {known->second + name};
    }
  }
  return walk(path, thread, follows_link);
}

}  // namespace harness::resume
