#include "supervisor/scratch.h"

#include <poll.h>

#include <cstdlib>
#include <nlohmann/json.hpp>
#include <system_error>
#include <thread>

#include "supervisor/installation.h"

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
  if (keep) return;
  cleaner_.emplace(ChildOptions{{own_binary(), "cleaner"}, {{"TMPDIR", ""}}, "/dev/null"});
  cleaner_->channel().send(nullptr, root_.string());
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

void run_cleaner(Descriptor socket) {
  Channel supervisor(std::move(socket));
  supervisor.receive();
  const std::string root = supervisor.read_payload();
  pollfd hang_up{supervisor.descriptor(), POLLRDHUP, 0};
  while (::poll(&hang_up, 1, -1) < 0) continue;
  // The wardens are still ending their ranks, which may create more files. So remove the folder
  // twice.
  for (int round = 0; round < 2; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    std::error_code ignored;
    fs::remove_all(root, ignored);
  }
  ::_exit(0);
}

}  // namespace harness
