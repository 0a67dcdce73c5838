#include "faults/file_calls.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <climits>
#include <filesystem>
#include <fstream>
#include <memory>
#include <sstream>

namespace harness {
namespace {

namespace fs = std::filesystem;
using Point = Fault::Point;

constexpr int kNone = -1;

// The positions of the arguments with which a system call names a file.
struct Place {
  int descriptor = kNone;  // The file itself, or the folder that `path` is relative to.
  int path = kNone;
};

// A system call to intercept, and how to read its arguments.
struct Syscall {
  uint32_t number;
  Fault::Point point;
  Place target = {};
  Place source = {};
  // If this argument position is given, the call is intercepted only when that argument has one of
  // the flags in `wanted`.
  int flags = kNone;
  uint32_t wanted = O_WRONLY | O_RDWR | O_CREAT;
};

constexpr Syscall kSyscalls[] = {
    {SYS_write, Point::write, {0}},
    {SYS_writev, Point::write, {0}},
    {SYS_pwrite64, Point::write, {0}},
    {SYS_pwritev, Point::write, {0}},
    {SYS_pwritev2, Point::write, {0}},
    {SYS_sendfile, Point::write, {0}},
    {SYS_copy_file_range, Point::write, {2}},
    {SYS_splice, Point::write, {2}},
    {SYS_fallocate, Point::write, {0}},
    {SYS_ftruncate, Point::write, {0}},
    {SYS_mmap, Point::write, {4}, {}, 3, MAP_SHARED},
    {SYS_munmap, Point::write},
    {SYS_fsync, Point::fsync, {0}},
    {SYS_fdatasync, Point::fsync, {0}},
    {SYS_syncfs, Point::fsync, {0}},
    {SYS_sync, Point::fsync},
    {SYS_msync, Point::fsync, {}, {}, 2, MS_SYNC},
    {SYS_renameat, Point::rename, {2, 3}, {0, 1}},
    {SYS_renameat2, Point::rename, {2, 3}, {0, 1}},
    {SYS_openat, Point::create, {0, 1}, {}, 2},
    {SYS_mkdirat, Point::create, {0, 1}},
    {SYS_linkat, Point::create, {2, 3}, {0, 1}},
    {SYS_symlinkat, Point::create, {1, 2}},
    {SYS_unlinkat, Point::remove, {0, 1}},
#ifdef SYS_open
    {SYS_rename, Point::rename, {kNone, 1}, {kNone, 0}},
    {SYS_open, Point::create, {kNone, 0}, {}, 1},
    {SYS_creat, Point::create, {kNone, 0}},
    {SYS_mkdir, Point::create, {kNone, 0}},
    {SYS_link, Point::create, {kNone, 1}, {kNone, 0}},
    {SYS_symlink, Point::create, {kNone, 1}},
    {SYS_unlink, Point::remove, {kNone, 0}},
    {SYS_rmdir, Point::remove, {kNone, 0}},
#endif
};

// Throws if a libseccomp function has failed. They return errors as negative numbers.
void require(int result) {
  if (result < 0) throw std::system_error(-result, std::generic_category(), "libseccomp");
}

std::string read_text(pid_t thread, uint64_t address) {
  std::string text(PATH_MAX, '\0');
  const Descriptor memory(
      ::open(fmt::format("/proc/{}/mem", thread).c_str(), O_RDONLY | O_CLOEXEC));
  if (::pread(memory.get(), text.data(), text.size() - 1, static_cast<off_t>(address)) < 0)
    return "";
  return text.substr(0, text.find('\0'));
}

std::string path_at(const seccomp_notif& notice, Place place) {
  if (place.descriptor == kNone && place.path == kNone) return "";
  const auto thread = static_cast<pid_t>(notice.pid);
  const int descriptor =
      place.descriptor == kNone ? AT_FDCWD : static_cast<int>(notice.data.args[place.descriptor]);
  std::error_code gone;
  fs::path path =
      fs::read_symlink(descriptor == AT_FDCWD ? fmt::format("/proc/{}/cwd", thread)
                                              : fmt::format("/proc/{}/fd/{}", thread, descriptor),
                       gone);
  if (place.path == kNone) return path;
  path /= read_text(thread, notice.data.args[place.path]);
  return fs::weakly_canonical(path.parent_path(), gone) / path.filename();
}

std::string file_mapped_at(pid_t process, uint64_t address) {
  for (const Mapping& mapping : writable_mappings(process)) {
    if (mapping.begin <= address && address < mapping.end) return mapping.path;
  }
  return "";
}

}  // namespace

std::vector<Mapping> writable_mappings(pid_t process) {
  std::vector<Mapping> mappings;
  std::ifstream maps(fmt::format("/proc/{}/maps", process));
  for (std::string line; std::getline(maps, line);) {
    Mapping mapping;
    char dash = 0;
    std::string rights;
    std::istringstream(line) >> std::hex >> mapping.begin >> dash >> mapping.end >> rights;
    if (rights != "rw-s" || line.find('/') == std::string::npos) continue;
    mapping.path = line.substr(line.find('/'));
    mappings.push_back(std::move(mapping));
  }
  return mappings;
}

SeccompFilter file_call_filter(FileCallScope scope) {
  // Assume that the kernel has notifications. Installing the filter fails if it does not.
  require(::seccomp_api_set(5));
  const std::unique_ptr<void, decltype(&::seccomp_release)> context(::seccomp_init(SCMP_ACT_ALLOW),
                                                                    ::seccomp_release);
  require(::seccomp_attr_set(context.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW));
  for (const Syscall& call : kSyscalls) {
    if (scope == FileCallScope::renames && call.source.path == kNone) continue;
    const auto number = static_cast<int>(call.number);
    if (call.flags == kNone) {
      require(::seccomp_rule_add_array(context.get(), SCMP_ACT_NOTIFY, number, 0, nullptr));
      continue;
    }
    // A rule can only require a flag, so there is one rule for each flag of interest.
    for (uint32_t flag = 1; flag <= call.wanted; flag <<= 1) {
      if ((flag & call.wanted) == 0) continue;
      const scmp_arg_cmp is_set{static_cast<unsigned>(call.flags), SCMP_CMP_MASKED_EQ, flag, flag};
      require(::seccomp_rule_add_array(context.get(), SCMP_ACT_NOTIFY, number, 1, &is_set));
    }
  }
  const Descriptor file(checked(::memfd_create("filter", MFD_CLOEXEC), "compile a seccomp filter"));
  require(::seccomp_export_bpf(context.get(), file.get()));
  std::string program(::lseek(file.get(), 0, SEEK_END), '\0');
  checked(::pread(file.get(), program.data(), program.size(), 0), "compile a seccomp filter");
  return {std::move(program)};
}

std::optional<FileCall> FileCalls::next(int milliseconds) const {
  pollfd waiting{listener_.get(), POLLIN, 0};
  if (::poll(&waiting, 1, milliseconds) <= 0) return std::nullopt;
  if ((waiting.revents & POLLIN) == 0) {
    // The process is gone. Sleep, so that the caller's loop does not spin.
    ::poll(nullptr, 0, milliseconds);
    return std::nullopt;
  }
  seccomp_notif notice{};
  if (::ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_RECV, &notice) != 0) return std::nullopt;
  const Syscall& call =
      *std::ranges::find(kSyscalls, static_cast<uint32_t>(notice.data.nr), &Syscall::number);
  FileCall seen{.id = notice.id,
                .thread = static_cast<pid_t>(notice.pid),
                .number = notice.data.nr,
                .point = call.point,
                .path = path_at(notice, call.target),
                .source = path_at(notice, call.source)};
  std::ranges::copy(notice.data.args, seen.arguments.begin());
  if (seen.number == SYS_msync) seen.path = file_mapped_at(seen.thread, seen.arguments[0]);
  // A link from /proc gives a name to a file that is already open, so it has no old name.
  if (seen.source.starts_with("/proc/")) seen.source.clear();
  std::error_code unknown;
  seen.changes_nothing = seen.number == SYS_mmap || seen.number == SYS_munmap ||
                         (call.point == Point::create && fs::is_directory(seen.path, unknown));
  return seen;
}

void FileCalls::proceed(const FileCall& call) const {
  seccomp_notif_resp answer{call.id, 0, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE};
  ::ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

void FileCalls::fail(const FileCall& call, int error) const {
  seccomp_notif_resp answer{call.id, 0, -error, 0};
  ::ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

void FileCalls::answer(const FileCall& call, int64_t result) const {
  seccomp_notif_resp answer{call.id, result, 0, 0};
  ::ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

}  // namespace harness
