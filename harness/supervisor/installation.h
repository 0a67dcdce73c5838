// Where the binary's companions are. The build tree is laid out as an installation is.
#pragma once

#include <filesystem>

namespace harness {

inline std::filesystem::path own_binary() {
  static const std::filesystem::path path = std::filesystem::read_symlink("/proc/self/exe");
  return path;
}

inline std::filesystem::path reference_program() {
  return own_binary().parent_path() / "shardproof-reference";
}

// `name` is a folder such as "scenarios".
inline std::filesystem::path bundled(const char* name) {
  return std::filesystem::weakly_canonical(own_binary().parent_path() / "../share/shardproof" /
                                           name);
}

}  // namespace harness
