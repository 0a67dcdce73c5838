#include "supervisor/scratch.h"

#include <cstdlib>
#include <system_error>

namespace harness {

namespace fs = std::filesystem;

Scratch::Scratch(const fs::path& parent, bool keep) : keeps_all_(keep) {
  const char* temporary = std::getenv("TMPDIR");
  const fs::path base = !parent.empty()                      ? parent
                        : temporary != nullptr && *temporary ? temporary
                                                             : "/tmp";
  std::error_code ignored;
  fs::create_directories(base, ignored);
  std::string name = fs::absolute(base) / "shardproof-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(),
                            "cannot make a scratch folder in " + base.string());
  }
  root_ = name;
  fs::create_directory(log_folder());
}

Scratch::~Scratch() {
  if (!keeps_logs_) discard(root_);
}

fs::path Scratch::make_folder(const std::string& kind) {
  fs::path folder = root_ / (kind + "-" + std::to_string(++folders_));
  fs::create_directory(folder);
  return folder;
}

void Scratch::discard(const fs::path& folder) const {
  std::error_code ignored;
  if (!keeps_all_) fs::remove_all(folder, ignored);
}

}  // namespace harness
