// Locating the programs and data that are installed with the binary. The build tree has the same
// layout as an installation.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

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
    "there is no C++ reference here, as in the wheel or after a build without LibTorch";

inline std::string default_subject() {
  return has_reference() ? "reference" : "pytorch";
}

// The wheel's `shardproof` command sets the variable to the interpreter that it is installed for.
inline std::string default_python() {
  const char* own = std::getenv("SHARDPROOF_PYTHON");
  return own != nullptr && *own != '\0' ? own : "python3";
}

// Returns the path of an installed data folder, such as "scenarios" or "python".
inline std::filesystem::path bundled(const char* name) {
  return std::filesystem::weakly_canonical(own_binary().parent_path() / "../share/shardproof" /
                                           name);
}

}  // namespace harness
