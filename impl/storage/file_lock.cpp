#include "storage/file_lock.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <map>
#include <mutex>
#include <system_error>
#include <utility>

#include "shardproof/error.h"

namespace shardproof::detail {
namespace {

// A POSIX lock belongs to the process, and ends when it closes any descriptor of the file. So all
// of a process's saves to a folder share one descriptor.
class SharedLock {
 public:
  explicit SharedLock(std::filesystem::path path) : path_(std::move(path)) {}

  // Returns false if the file system has no locks.
  bool acquire() {
    const std::scoped_lock guard(mutex_);
    while (users_ == 0 && !holds_the_named_file()) {
      if (!open_and_lock()) return false;
    }
    ++users_;
    return true;
  }

  void release() {
    const std::scoped_lock guard(mutex_);
    if (--users_ > 0) return;
    ::unlink(path_.c_str());
    close();
  }

 private:
  // The previous holder may have removed the file between our opening and locking it.
  bool holds_the_named_file() const {
    struct stat held = {};
    struct stat named = {};
    return ::fstat(file_, &held) == 0 && ::stat(path_.c_str(), &named) == 0 &&
           held.st_ino == named.st_ino;
  }

  bool open_and_lock() {
    close();
    file_ = ::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (file_ < 0) refuse(errno);
    ::fchmod(file_, 0666);  // This lets another user take over the lock file of a dead job.
    struct flock whole = {};
    whole.l_type = F_WRLCK;
    if (::fcntl(file_, F_SETLK, &whole) == 0) return true;
    const int cause = errno;
    close();
    if (cause == EAGAIN || cause == EACCES) {
      throw Error(ErrorKind::io, "another job is saving to " + path_.parent_path().string() +
                                     "; this save was refused, and has changed nothing there");
    }
    if (cause != ENOSYS && cause != EOPNOTSUPP && cause != ENOLCK) refuse(cause);
    return false;
  }

  [[noreturn]] void refuse(int cause) const {
    throw Error(ErrorKind::io,
                "cannot lock " + path_.string() + ": " + std::generic_category().message(cause));
  }

  void close() {
    if (file_ >= 0) ::close(file_);
    file_ = -1;
  }

  std::filesystem::path path_;
  std::mutex mutex_;
  int file_ = -1;
  int users_ = 0;
};

// The process id is part of the key, because a forked child inherits the registry but not the
// locks.
std::shared_ptr<SharedLock> shared_lock_on(const std::filesystem::path& path) {
  struct Registry {
    std::mutex mutex;
    std::map<std::pair<pid_t, std::filesystem::path>, std::weak_ptr<SharedLock>> locks;
  };
  static auto* registry = new Registry;  // An abandoned save's thread may outlast `main`.
  const std::scoped_lock guard(registry->mutex);
  std::erase_if(registry->locks, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<SharedLock>& known = registry->locks[{::getpid(), path}];
  std::shared_ptr<SharedLock> lock = known.lock();
  if (!lock) known = lock = std::make_shared<SharedLock>(path);
  return lock;
}

}  // namespace

std::shared_ptr<void> lock_file(const std::filesystem::path& path) {
  std::error_code unresolved;
  const std::filesystem::path folder = std::filesystem::canonical(path.parent_path(), unresolved);
  const auto lock = shared_lock_on(unresolved ? path : folder / path.filename());
  if (!lock->acquire()) return nullptr;
  return {lock.get(), [lock](void* /*held*/) { lock->release(); }};
}

}  // namespace shardproof::detail
