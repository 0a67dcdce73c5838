#include "warden/file_calls.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <filesystem>

namespace harness {
namespace {

namespace fs = std::filesystem;
using Point = Fault::Point;

#if defined(__x86_64__)
constexpr uint32_t kArchitecture = AUDIT_ARCH_X86_64;
#elif defined(__aarch64__)
constexpr uint32_t kArchitecture = AUDIT_ARCH_AARCH64;
#else
constexpr uint32_t kArchitecture = 0;  // No call is seen, so no fault fires.
#endif

// From Linux 5.19. Without it a signal restarts a waiting call, which then counts twice.
constexpr unsigned kWaitKillably = 1U << 5;

constexpr int kNone = -1;

// The last three are positions among the call's arguments.
struct Syscall {
  uint32_t number;
  Fault::Point point;
  int descriptor;  // Of the file, or of the folder that `path` starts from.
  int path = kNone;
  int flags = kNone;  // Of an open, which counts only if it is for writing.
};

constexpr Syscall kSyscalls[] = {
    {SYS_write, Point::write, 0},           {SYS_writev, Point::write, 0},
    {SYS_pwrite64, Point::write, 0},        {SYS_pwritev, Point::write, 0},
    {SYS_pwritev2, Point::write, 0},        {SYS_sendfile, Point::write, 0},
    {SYS_copy_file_range, Point::write, 2}, {SYS_splice, Point::write, 2},
    {SYS_fallocate, Point::write, 0},       {SYS_ftruncate, Point::write, 0},
    {SYS_fsync, Point::fsync, 0},           {SYS_fdatasync, Point::fsync, 0},
    {SYS_syncfs, Point::fsync, 0},          {SYS_renameat, Point::rename, 2, 3},
    {SYS_renameat2, Point::rename, 2, 3},   {SYS_openat, Point::create, 0, 1, 2},
    {SYS_mkdirat, Point::create, 0, 1},     {SYS_linkat, Point::create, 2, 3},
    {SYS_symlinkat, Point::create, 1, 2},   {SYS_unlinkat, Point::remove, 0, 1},
#ifdef SYS_open
    {SYS_rename, Point::rename, kNone, 1},  {SYS_open, Point::create, kNone, 0, 1},
    {SYS_creat, Point::create, kNone, 0},   {SYS_mkdir, Point::create, kNone, 0},
    {SYS_link, Point::create, kNone, 1},    {SYS_symlink, Point::create, kNone, 1},
    {SYS_unlink, Point::remove, kNone, 0},  {SYS_rmdir, Point::remove, kNone, 0},
#endif
};

std::vector<sock_filter> filter_program() {
  const auto load = [](size_t offset) {
    return sock_filter{BPF_LD | BPF_W | BPF_ABS, 0, 0, static_cast<uint32_t>(offset)};
  };
  const sock_filter allow{BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW};
  const sock_filter notify{BPF_RET | BPF_K, 0, 0, SECCOMP_RET_USER_NOTIF};
  std::vector<sock_filter> program = {load(offsetof(seccomp_data, arch)),
                                      {BPF_JMP | BPF_JEQ | BPF_K, 1, 0, kArchitecture},
                                      allow,
                                      load(offsetof(seccomp_data, nr))};
  for (const Syscall& call : kSyscalls) {
    std::vector<sock_filter> body = {notify};
    if (call.flags != kNone) {
      body = {load(offsetof(seccomp_data, args) + sizeof(uint64_t) * call.flags),
              {BPF_JMP | BPF_JSET | BPF_K, 0, 1, O_WRONLY | O_RDWR | O_CREAT},
              notify,
              allow};
    }
    program.push_back(
        {BPF_JMP | BPF_JEQ | BPF_K, 0, static_cast<uint8_t>(body.size()), call.number});
    program.insert(program.end(), body.begin(), body.end());
  }
  program.push_back(allow);
  return program;
}

// A message of one number, with room for one descriptor.
struct Parcel {
  int error = 0;
  iovec data{&error, sizeof error};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{nullptr, 0, &data, 1, control.data(), control.size(), 0};
};

std::string read_text(pid_t thread, uint64_t address) {
  std::string text(PATH_MAX, '\0');
  const Descriptor memory(
      ::open(fmt::format("/proc/{}/mem", thread).c_str(), O_RDONLY | O_CLOEXEC));
  if (::pread(memory.get(), text.data(), text.size() - 1, static_cast<off_t>(address)) < 0)
    return "";
  return text.substr(0, text.find('\0'));
}

std::string path_of(const seccomp_notif& notice, const Syscall& call) {
  const auto thread = static_cast<pid_t>(notice.pid);
  const int descriptor =
      call.descriptor == kNone ? AT_FDCWD : static_cast<int>(notice.data.args[call.descriptor]);
  std::error_code gone;
  fs::path path =
      fs::read_symlink(descriptor == AT_FDCWD ? fmt::format("/proc/{}/cwd", thread)
                                              : fmt::format("/proc/{}/fd/{}", thread, descriptor),
                       gone);
  if (call.path == kNone) return path;
  path /= read_text(thread, notice.data.args[call.path]);
  return fs::weakly_canonical(path.parent_path(), gone) / path.filename();
}

}  // namespace

FileCalls::FileCalls() {
  std::array<int, 2> ends{};
  checked(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make a socket");
  parent_end_ = Descriptor(ends[0]);
  child_end_ = Descriptor(ends[1]);
}

void FileCalls::install() const {
  std::vector<sock_filter> filter = filter_program();
  const sock_fprog program{static_cast<uint16_t>(filter.size()), filter.data()};
  ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  int listener = -1;
  for (const unsigned extra : {kWaitKillably, 0U}) {
    listener = static_cast<int>(::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                                          SECCOMP_FILTER_FLAG_NEW_LISTENER | extra, &program));
    if (listener >= 0) break;
  }
  Parcel parcel;
  if (listener < 0) {
    parcel.error = errno;
    parcel.header.msg_controllen = 0;
  } else {
    const cmsghdr rights{CMSG_LEN(sizeof listener), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(parcel.control.data(), &rights, sizeof rights);
    std::memcpy(parcel.control.data() + CMSG_LEN(0), &listener, sizeof listener);
  }
  ::sendmsg(child_end_.get(), &parcel.header, 0);
}

void FileCalls::connect() {
  child_end_ = Descriptor();
  Parcel parcel;
  checked(::recvmsg(parent_end_.get(), &parcel.header, MSG_CMSG_CLOEXEC), "reach the rank");
  if (parcel.header.msg_controllen == 0) {
    throw std::system_error(parcel.error, std::generic_category(), "seccomp");
  }
  int listener = -1;
  std::memcpy(&listener, parcel.control.data() + CMSG_LEN(0), sizeof listener);
  listener_ = Descriptor(listener);
}

std::optional<FileCall> FileCalls::next(int milliseconds) const {
  pollfd waiting{listener_.get(), POLLIN, 0};
  if (::poll(&waiting, 1, milliseconds) <= 0) return std::nullopt;
  if ((waiting.revents & POLLIN) == 0) {
    ::poll(nullptr, 0, milliseconds);  // The process is gone.
    return std::nullopt;
  }
  seccomp_notif notice{};
  if (::ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_RECV, &notice) != 0) return std::nullopt;
  const Syscall& call =
      *std::ranges::find(kSyscalls, static_cast<uint32_t>(notice.data.nr), &Syscall::number);
  const std::string path = path_of(notice, call);
  std::error_code unknown;
  return FileCall{notice.id, static_cast<pid_t>(notice.pid), call.point, path,
                  call.point == Point::create && fs::is_directory(path, unknown)};
}

void FileCalls::proceed(const FileCall& call) const {
  seccomp_notif_resp answer{call.id, 0, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE};
  ::ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

void FileCalls::fail(const FileCall& call, int error) const {
  seccomp_notif_resp answer{call.id, 0, -error, 0};
  ::ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

}  // namespace harness
