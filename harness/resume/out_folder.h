// The folder that `{out}` stands for, and the paths by which a program reaches it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace harness::resume {

// In this folder's code, a path under {out} is relative to it, and {out} itself is "".
std::string parent_path_of(const std::string& path);
bool is_at_or_under(const std::string& path, const std::string& folder);

// Removes everything in `folder`, also from subfolders that the program has made read-only.
void empty_folder(const std::filesystem::path& folder);

struct ResolvedPath {
  std::string absolute;
  std::optional<std::string> inside;  // Set if the path is under {out}.
  std::vector<std::string> links;     // The symbolic links under {out} that it went through.
};

// Resolves paths as the kernel would. It remembers the folders outside {out}, of which a starting
// program names the same few thousands of times. Not thread-safe.
class PathResolver {
 public:
  // `out` must have no symbolic link in it.
  explicit PathResolver(std::string out) : out_(std::move(out)) {}

  // `path` is absolute, as `thread` spelled it. If `follows_link`, a last part that is a symbolic
  // link under {out} is resolved too.
  ResolvedPath resolve(const std::string& path, pid_t thread, bool follows_link);

 private:
  ResolvedPath walk(const std::filesystem::path& path, pid_t thread, bool follows_link) const;
  std::optional<std::string> inside(const std::string& absolute) const;

  std::string out_;
  std::unordered_map<std::string, std::string> outside_folders_;
};

}  // namespace harness::resume
