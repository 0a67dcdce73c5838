#include "storage/file_system.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "shardproof/error.h"
#include "storage/file_lock.h"

namespace shardproof::detail {
namespace {

using FilePath = FileSystem::FilePath;

[[noreturn]] void fail(const char* action, const FilePath& path, int code = errno) {
  throw Error(ErrorKind::io, std::string("cannot ") + action + " " + path.string() + ": " +
                                 std::generic_category().message(code));
}

template <class SystemCall>
auto uninterrupted(const SystemCall& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

class Descriptor {
 public:
  Descriptor(const FilePath& path, int flags)
      : number_(uninterrupted([&] { return ::open(path.c_str(), flags | O_CLOEXEC, 0666); })) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~Descriptor() {
    if (is_open()) close();
  }

  bool is_open() const { return number_ >= 0; }
  int number() const { return number_; }
  bool sync() const {
    return uninterrupted([&] { return ::fsync(number_); }) == 0;
  }
  bool close() { return ::close(std::exchange(number_, -1)) == 0 || errno == EINTR; }

 private:
  int number_;
};

class NativeInput final : public InputFile {
 public:
  NativeInput(FilePath path, Descriptor file, int64_t size)
      : path_(std::move(path)), file_(std::move(file)), size_(size) {}

  int64_t size() const override { return size_; }

  void read(int64_t offset, void* out, int64_t bytes) const override {
    for (int64_t done = 0; done < bytes;) {
      const ssize_t got = uninterrupted([&] {
        return ::pread(file_.number(), static_cast<char*>(out) + done, bytes - done, offset + done);
      });
      if (got < 0) fail("read", path_);
      if (got == 0) throw Error(ErrorKind::io, path_.string() + " shrank while it was being read");
      done += got;
    }
  }

 private:
  FilePath path_;
  Descriptor file_;
  int64_t size_;
};

class NativeOutput final : public OutputFile {
 public:
  explicit NativeOutput(FilePath path)
      : path_(std::move(path)), file_(path_, O_WRONLY | O_CREAT | O_EXCL) {
    if (!file_.is_open()) fail("create", path_);
  }

  void append(std::string_view bytes) override {
    while (!bytes.empty()) {
      const ssize_t written =
          uninterrupted([&] { return ::write(file_.number(), bytes.data(), bytes.size()); });
      if (written <= 0) fail("write", path_, written < 0 ? errno : EIO);
      bytes.remove_prefix(written);
      size_ += written;
      start_writeback();
    }
  }

  void sync_and_close() override {
    if (!file_.sync()) fail("sync", path_);
    if (!file_.close()) fail("close", path_);
  }

 private:
  // Asks the kernel to start writing the data so far, so that the disk works while the rest is
  // copied. This is only a hint: fsync still reports any failure.
  void start_writeback() {
    constexpr int64_t kStep = 8 << 20;
    const int64_t end = size_ / kStep * kStep;
    if (end == started_) return;
    ::sync_file_range(file_.number(), started_, end - started_, SYNC_FILE_RANGE_WRITE);
    started_ = end;
  }

  FilePath path_;
  Descriptor file_;
  int64_t size_ = 0;
  int64_t started_ = 0;
};

class NativeFileSystem final : public FileSystem {
 public:
  std::unique_ptr<InputFile> open(const FilePath& path) override {
    Descriptor file(path, O_RDONLY | O_NONBLOCK);  // Opening a named pipe must not wait.
    if (!file.is_open() && (errno == ENOENT || errno == ENOTDIR)) return nullptr;
    struct stat status = {};
    if (!file.is_open() || ::fstat(file.number(), &status) != 0) fail("open", path);
    if (!S_ISREG(status.st_mode)) return nullptr;
    return std::make_unique<NativeInput>(path, std::move(file), status.st_size);
  }

  std::unique_ptr<OutputFile> create(const FilePath& path) override {
    return std::make_unique<NativeOutput>(path);
  }

  void rename(const FilePath& from, const FilePath& to) override {
    if (std::rename(from.c_str(), to.c_str()) != 0) fail("rename", from);
  }

  void remove(const FilePath& path) override {
    if (::unlink(path.c_str()) != 0 && errno != ENOENT) fail("remove", path);
  }

  std::vector<std::string> list(const FilePath& folder) override {
    std::vector<std::string> names;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
      names.push_back(entry->path().filename().string());
    }
    if (error && error.value() != ENOENT && error.value() != ENOTDIR) {
      fail("list", folder, error.value());
    }
    return names;
  }

  void create_folder(const FilePath& folder) override {
    std::error_code ignored;
    if (std::filesystem::is_directory(folder, ignored)) return;
    const FilePath parent = folder.has_parent_path() ? folder.parent_path() : ".";
    if (parent != folder) create_folder(parent);
    if (::mkdir(folder.c_str(), 0777) != 0) {
      const int code = errno;
      if (!std::filesystem::is_directory(folder, ignored)) fail("create the folder", folder, code);
    }
    sync_folder(parent);
  }

  void sync_folder(const FilePath& folder) override {
    const Descriptor file(folder, O_RDONLY | O_DIRECTORY);
    // A folder without read permission can be used, but not synced.
    if (!file.is_open() && errno == EACCES) return;
    // Some network file systems have nothing to sync, and say so with EINVAL.
    if (!file.is_open() || (!file.sync() && errno != EINVAL)) fail("sync", folder);
  }

  std::shared_ptr<void> lock(const FilePath& path) override { return lock_file(path); }
};

}  // namespace

FileSystem& native_file_system() {
  static auto* files = new NativeFileSystem;  // An abandoned save's thread may outlast `main`.
  return *files;
}

}  // namespace shardproof::detail
