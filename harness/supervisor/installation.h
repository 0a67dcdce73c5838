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

inline bool has_reference() {
  return std::filesystem::exists(reference_program());
}

inline constexpr const char* kNoReference =
    "there is no shardproof-reference beside the binary, as after a build without LibTorch";

// `name` is a folder such as "scenarios".
inline std::filesystem::path bundled(const char* name) {
  return std::filesystem::weakly_canonical(own_binary().parent_path() / "../share/shardproof" /
                                           name);
}

}  // namespace harness
