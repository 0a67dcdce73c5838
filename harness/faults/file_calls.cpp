#include "faults/file_calls.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>
#include <sstream>

namespace harness {
namespace {

namespace fs = std::filesystem;
using Kind = FileCall::Kind;

constexpr int kNone = -1;

// These are newer than the kernel headers of some toolchains.
constexpr uint32_t kFaccessat2 = 439;
struct AddedDescriptor {
  uint64_t id;
  uint32_t flags, source, wanted_number, descriptor_flags;
};
constexpr unsigned long kAddDescriptor = _IOW('!', 3, AddedDescriptor);
constexpr unsigned long kSetListenerFlags = _IOW('!', 4, uint64_t);
constexpr uint64_t kWakeOnSameCore = 1;

// The positions of the arguments with which a system call names a file.
struct Place {
  int descriptor = kNone;  // The file itself, or the folder that `path` is relative to.
  int path = kNone;
};

// A system call to intercept, and how to read its arguments.
struct Syscall {
  uint32_t number;
  Kind kind;
  Place target = {};
  Place source = {};
  // If this argument position is given, the call is intercepted only when that argument has one of
  // the flags in `wanted`.
  int flags = kNone;
  uint32_t wanted = O_WRONLY | O_RDWR | O_CREAT;
};

constexpr Syscall kSyscalls[] = {
    {SYS_write, Kind::write, {0}},
    {SYS_writev, Kind::write, {0}},
    {SYS_pwrite64, Kind::write, {0}},
    {SYS_pwritev, Kind::write, {0}},
    {SYS_pwritev2, Kind::write, {0}},
    {SYS_sendfile, Kind::write, {0}},
    {SYS_copy_file_range, Kind::write, {2}},
    {SYS_splice, Kind::write, {2}},
    {SYS_fallocate, Kind::resize, {0}},
    {SYS_ftruncate, Kind::resize, {0}},
    {SYS_truncate, Kind::resize, {kNone, 0}},
    {SYS_mmap, Kind::map, {4}, {}, 3, MAP_SHARED},
    {SYS_munmap, Kind::unmap},
    {SYS_fsync, Kind::sync, {0}},
    {SYS_fdatasync, Kind::sync, {0}},
    {SYS_syncfs, Kind::sync_all, {0}},
    {SYS_sync, Kind::sync_all},
    {SYS_msync, Kind::sync, {}, {}, 2, MS_SYNC},
    {SYS_renameat, Kind::rename, {2, 3}, {0, 1}},
    {SYS_renameat2, Kind::rename, {2, 3}, {0, 1}},
    {SYS_openat, Kind::open, {0, 1}, {}, 2},
    {SYS_mkdirat, Kind::make_folder, {0, 1}},
    {SYS_linkat, Kind::link, {2, 3}, {0, 1}},
    {SYS_symlinkat, Kind::symlink, {1, 2}},
    {SYS_unlinkat, Kind::remove, {0, 1}},
    {SYS_newfstatat, Kind::examine, {0, 1}},
    {SYS_statx, Kind::examine, {0, 1}},
    {SYS_faccessat, Kind::examine, {0, 1}},
    {kFaccessat2, Kind::examine, {0, 1}},
    {SYS_readlinkat, Kind::examine, {0, 1}},
    {SYS_chdir, Kind::examine, {kNone, 0}},
    {SYS_getdents64, Kind::list, {0}},
    {SYS_close, Kind::close, {0}},
#ifdef SYS_open
    {SYS_rename, Kind::rename, {kNone, 1}, {kNone, 0}},
    {SYS_open, Kind::open, {kNone, 0}, {}, 1},
    {SYS_creat, Kind::open, {kNone, 0}},
    {SYS_mkdir, Kind::make_folder, {kNone, 0}},
    {SYS_link, Kind::link, {kNone, 1}, {kNone, 0}},
    {SYS_symlink, Kind::symlink, {kNone, 1}},
    {SYS_unlink, Kind::remove, {kNone, 0}},
    {SYS_rmdir, Kind::remove, {kNone, 0}},
    {SYS_stat, Kind::examine, {kNone, 0}},
    {SYS_lstat, Kind::examine, {kNone, 0}},
    {SYS_access, Kind::examine, {kNone, 0}},
    {SYS_readlink, Kind::examine, {kNone, 0}},
#endif
};

bool is_in_scope(const Syscall& call, FileCallScope scope) {
  if (scope == FileCallScope::renames) return call.source.path != kNone;
  return scope == FileCallScope::changes ? call.kind < Kind::examine : call.kind != Kind::unmap;
}

// Returns the point by which a scenario's fault names a call of this kind.
Fault::Point point_of(Kind kind) {
  if (kind == Kind::sync || kind == Kind::sync_all) return Fault::Point::fsync;
  if (kind == Kind::rename) return Fault::Point::rename;
  if (kind == Kind::remove) return Fault::Point::remove;
  return kind >= Kind::open && kind <= Kind::symlink ? Fault::Point::create : Fault::Point::write;
}

// Sets the call's flags and mode, which follow its path if it has any.
void read_flags(FileCall& call, const Syscall& syscall) {
  if (syscall.target.path == kNone) return;
  const auto first = static_cast<int>(call.arguments[syscall.target.path + 1]);
  if (call.kind == Kind::open) call.mode = call.arguments[syscall.target.path + 2];
  if (call.kind == Kind::make_folder) call.mode = first;
  if (call.kind == Kind::open || call.number == SYS_unlinkat || call.number == SYS_linkat ||
      call.number == SYS_renameat2) {
    call.flags = first;
  }
#ifdef SYS_open
  if (call.number == SYS_rmdir) call.flags = AT_REMOVEDIR;
  if (call.number == SYS_creat) {
    call.flags = O_CREAT | O_WRONLY | O_TRUNC;
    call.mode = first;
  }
#endif
}

// Throws if a libseccomp function has failed. They return errors as negative numbers.
void require(int result) {
  if (result < 0) throw std::system_error(-result, std::generic_category(), "libseccomp");
}

std::string path_at(const seccomp_notif& notice, Place place, FileCallScope scope) {
  if (place.descriptor == kNone && place.path == kNone) return "";
  const auto thread = static_cast<pid_t>(notice.pid);
  const int descriptor =
      place.descriptor == kNone ? AT_FDCWD : static_cast<int>(notice.data.args[place.descriptor]);
  fs::path path = place.path == kNone ? "" : read_text(thread, notice.data.args[place.path]);
  if (place.path != kNone && path.empty()) return "";  // The call examines an open file.
  std::error_code gone;
  if (path.is_relative()) {
    const fs::path start =
        fs::read_symlink(descriptor == AT_FDCWD ? fmt::format("/proc/{}/cwd", thread)
                                                : fmt::format("/proc/{}/fd/{}", thread, descriptor),
                         gone);
    if (place.path == kNone) return start;
    path = start / path;
  }
  if (scope == FileCallScope::reads_too) return path;
  return fs::weakly_canonical(path.parent_path(), gone) / path.filename();
}

std::string file_mapped_at(pid_t process, uint64_t address) {
  for (const Mapping& mapping : writable_mappings(process)) {
    if (mapping.begin <= address && address < mapping.end) return mapping.path;
  }
  return "";
}

}  // namespace

bool read_memory(pid_t thread, uint64_t address, void* out, size_t bytes) {
  const iovec ours{out, bytes};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): The address is one of the other process.
  const iovec theirs{reinterpret_cast<void*>(address), bytes};
  return ::process_vm_readv(thread, &ours, 1, &theirs, 1, 0) == static_cast<ssize_t>(bytes);
}

std::string read_text(pid_t thread, uint64_t address) {
  // No piece crosses the end of a page, since the next page may not be mapped.
  constexpr size_t kPiece = 256;
  std::string text;
  for (std::array<char, kPiece> piece{}; text.size() < PATH_MAX;) {
    const size_t bytes = kPiece - (address + text.size()) % kPiece;
    if (!read_memory(thread, address + text.size(), piece.data(), bytes)) break;
    const size_t length = ::strnlen(piece.data(), bytes);
    text.append(piece.data(), length);
    if (length < bytes) break;
  }
  return text;
}

DescriptorState descriptor_state(pid_t thread, int descriptor) {
  DescriptorState state;
  std::string label;
  std::ifstream(fmt::format("/proc/{}/fdinfo/{}", thread, descriptor)) >> label >> state.position >>
      label >> std::oct >> state.flags;
  return state;
}

pid_t process_of(pid_t thread) {
  std::ifstream status(fmt::format("/proc/{}/status", thread));
  pid_t process = 0;
  for (std::string word; process == 0 && status >> word;) {
    if (word == "Tgid:") status >> process;
  }
  return process;
}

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
    if (!is_in_scope(call, scope)) continue;
    const auto number = static_cast<int>(call.number);
    if (call.number == SYS_newfstatat) {
      // With this flag it is glibc's fstat, which a starting program calls thousands of times.
      const scmp_arg_cmp has_path{3, SCMP_CMP_MASKED_EQ, AT_EMPTY_PATH, 0};
      require(::seccomp_rule_add_array(context.get(), SCMP_ACT_NOTIFY, number, 1, &has_path));
      continue;
    }
    if (call.flags == kNone || (scope == FileCallScope::reads_too && call.kind == Kind::open)) {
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

FileCalls::FileCalls(Descriptor listener, FileCallScope scope)
    : listener_(std::move(listener)), scope_(scope) {
  // From Linux 6.6, this makes each of the many round trips several times faster.
  if (scope == FileCallScope::reads_too)
    ::ioctl(listener_.get(), kSetListenerFlags, kWakeOnSameCore);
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
                .kind = call.kind,
                .point = point_of(call.kind),
                .path = path_at(notice, call.target, scope_),
                .source = path_at(notice, call.source, scope_)};
  std::ranges::copy(notice.data.args, seen.arguments.begin());
  if (call.target.descriptor != kNone && call.target.path == kNone) {
    seen.descriptor = static_cast<int>(seen.arguments[call.target.descriptor]);
  }
  read_flags(seen, call);
  if (seen.number == SYS_msync) seen.path = file_mapped_at(seen.thread, seen.arguments[0]);
  if (scope_ == FileCallScope::reads_too) return seen;
  // A link from /proc gives a name to a file that is already open, so it has no old name.
  if (seen.source.starts_with("/proc/")) seen.source.clear();
  std::error_code unknown;
  seen.changes_nothing =
      seen.kind == Kind::map || seen.kind == Kind::unmap ||
      (seen.point == Fault::Point::create && fs::is_directory(seen.path, unknown));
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

void FileCalls::give_descriptor(const FileCall& call, Descriptor file) const {
  AddedDescriptor request{call.id, 0, static_cast<uint32_t>(file.get()), 0,
                          static_cast<uint32_t>(call.flags & O_CLOEXEC)};
  const int number = ::ioctl(listener_.get(), kAddDescriptor, &request);
  const int cause = errno;
  if (cause == EINVAL) checked(number, "pass a file to the command, which needs Linux 5.9");
  file = Descriptor();  // Otherwise a lock on the file would outlast the caller's close.
  number < 0 ? fail(call, cause) : answer(call, number);
}

}  // namespace harness
