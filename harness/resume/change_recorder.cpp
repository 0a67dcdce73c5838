#include "resume/change_recorder.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <climits>

#include "faults/process_activity.h"

namespace harness::resume {
namespace {

uint64_t size_on_disk(const Descriptor& file) {
  return std::max<off_t>(::lseek(file.get(), 0, SEEK_END), 0);
}

std::string descriptor_path(pid_t thread, uint64_t descriptor) {
  return fmt::format("/proc/{}/fd/{}", thread, static_cast<int>(descriptor));
}

// Returns the offset that a call is given through a pointer, or else its descriptor's position.
uint64_t offset_at(const FileCall& call, uint64_t address, uint64_t position) {
  if (address != 0) read_memory(call.thread, address, &position, sizeof position);
  return position;
}

// Returns the offset and the greatest length of a write to a descriptor at `position`.
std::pair<uint64_t, uint64_t> written_range(const FileCall& call, uint64_t position) {
  const auto& arguments = call.arguments;
  const auto left_in_source = [&](uint64_t descriptor, uint64_t address, uint64_t most) {
    std::error_code not_a_file;
    const uint64_t size =
        std::filesystem::file_size(descriptor_path(call.thread, descriptor), not_a_file);
    const uint64_t start = offset_at(
        call, address, descriptor_state(call.thread, static_cast<int>(descriptor)).position);
    return not_a_file ? most : std::min(most, size - std::min(size, start));
  };
  switch (call.number) {
    case SYS_write:
      return {position, arguments[2]};
    case SYS_pwrite64:
      return {arguments[3], arguments[2]};
    case SYS_sendfile:
      return {position, left_in_source(arguments[1], arguments[2], arguments[3])};
    case SYS_copy_file_range:
    case SYS_splice:
      return {offset_at(call, arguments[3], position),
              left_in_source(arguments[0], arguments[1], arguments[4])};
    default:
      std::vector<iovec> buffers(std::min<uint64_t>(arguments[2], IOV_MAX));
      read_memory(call.thread, arguments[1], buffers.data(), buffers.size() * sizeof(iovec));
      uint64_t length = 0;
      for (const iovec& buffer : buffers) length += buffer.iov_len;
      return {call.number == SYS_writev || arguments[3] == UINT64_MAX ? position : arguments[3],
              length};
  }
}

}  // namespace

int ChangeRecorder::file_at(const std::filesystem::path& path) const {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return -1;
  const auto found = files_.find(status.st_ino);
  return found == files_.end() ? -1 : found->second;
}

// Returns nothing unless the call acts on a regular file that the program has created.
std::optional<ChangeRecorder::OpenFile> ChangeRecorder::open_file(
    const ProgramEvent& event, const ChangeOrigin& origin) const {
  const FileCall& call = event.call;
  const std::string path = call.descriptor < 0 ? std::string(out_ / event.path)
                                               : descriptor_path(call.thread, call.descriptor);
  const int file = file_at(path);
  if (file < 0) return std::nullopt;
  return OpenFile{{.path = event.path, .file = file, .origin = origin},
                  call.thread,
                  Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC))};
}

void ChangeRecorder::handle(const ProgramEvent& event, const ChangeOrigin& origin) {
  using Kind = FileCall::Kind;
  const FileCall& call = event.call;
  const bool creates =
      (call.flags & (O_CREAT | O_TRUNC)) != 0 || (call.flags & O_TMPFILE) == O_TMPFILE;
  if (call.kind == Kind::examine || call.kind == Kind::list ||
      (call.kind == Kind::open && !creates)) {
    return start_.proceed(event);
  }
  settle(call.thread);
  Change change{.path = event.path, .source = event.source, .origin = origin};
  if (call.kind == Kind::open) return open_on_behalf(event, change);
  if (call.kind == Kind::sync || call.kind == Kind::sync_all) {
    change.kind = call.kind == Kind::sync ? Change::Kind::sync : Change::Kind::sync_all;
    log_.add(change);
    return start_.proceed(event);
  }
  if (call.descriptor < 0 && call.kind != Kind::resize)
    return change_names_on_behalf(event, change);
  std::optional<OpenFile> file = open_file(event, origin);
  if (!file) return start_.proceed(event);
  const int number = file->change.file;
  const bool is_writable =
      call.descriptor < 0 ||
      (descriptor_state(call.thread, call.descriptor).flags & O_ACCMODE) != O_RDONLY;
  if (is_writable && call.kind == Kind::resize) return resize_on_behalf(event, std::move(*file));
  if (is_writable && call.kind == Kind::write) {
    begin_write(call, std::move(*file));
  } else if (is_writable && call.kind == Kind::map && (call.arguments[2] & PROT_WRITE) != 0) {
    mapped_.insert_or_assign({origin.process, number}, std::move(*file));
  } else if (is_writable && call.kind == Kind::close &&
             (compared_files_.insert(number).second ||
              size_on_disk(file->reader) != log_.size_of(log_.latest(number)))) {
    log_differences(*file);
  }
  start_.proceed(event);
}

void ChangeRecorder::open_on_behalf(const ProgramEvent& event, Change change) {
  const FileCall& call = event.call;
  const std::filesystem::path path = out_ / event.path;
  const bool is_unnamed = (call.flags & O_TMPFILE) == O_TMPFILE;
  std::error_code unknown;
  const bool existed = !is_unnamed && exists(symlink_status(path, unknown));
  change.file = existed ? file_at(path) : -1;
  if (existed && change.file < 0) return start_.proceed(event);  // Opening a pipe could block.
  Descriptor file(::open(path.c_str(), call.flags | O_CLOEXEC, call.mode));
  if (file.get() < 0) return start_.calls().fail(call, errno);
  if (!existed) {
    struct stat status{};
    checked(::fstat(file.get(), &status), "examine a new file");
    change.kind = Change::Kind::create;
    change.file = files_[status.st_ino] = log_.add_file();
    if (!is_unnamed) log_.add(change);
  } else if ((call.flags & O_TRUNC) != 0) {
    change.kind = Change::Kind::resize;
    log_.add(change);
  }
  start_.calls().give_descriptor(call, std::move(file));
}

void ChangeRecorder::resize_on_behalf(const ProgramEvent& event, OpenFile file) {
  const auto& arguments = event.call.arguments;
  const auto argument = [&](size_t i) { return static_cast<off_t>(arguments[i]); };
  const Descriptor writer(
      ::open(descriptor_path(::getpid(), file.reader.get()).c_str(), O_WRONLY | O_CLOEXEC));
  if (writer.get() < 0) return start_.proceed(event);
  const int result =
      event.call.number == SYS_fallocate
          ? ::fallocate(writer.get(), static_cast<int>(arguments[1]), argument(2), argument(3))
          : ::ftruncate(writer.get(), argument(1));
  if (result != 0) return start_.calls().fail(event.call, errno);
  file.change.kind = Change::Kind::resize;
  file.change.offset = size_on_disk(file.reader);
  log_.add(file.change);
  start_.calls().answer(event.call, 0);
}

void ChangeRecorder::change_names_on_behalf(const ProgramEvent& event, Change change) {
  const FileCall& call = event.call;
  const std::filesystem::path path = out_ / event.path;
  std::string source = out_ / event.source;
  long result = 0;
  switch (call.kind) {
    case FileCall::Kind::make_folder:
      change.kind = Change::Kind::make_folder;
      result = ::mkdir(path.c_str(), call.mode);
      break;
    case FileCall::Kind::symlink:
      change.kind = Change::Kind::symlink;
      change.source = read_text(call.thread, call.arguments[0]);
      result = ::symlink(change.source.c_str(), path.c_str());
      break;
    case FileCall::Kind::link:
      // A file that was opened without a name is linked through its descriptor.
      if (call.source.starts_with("/proc/")) {
        source = descriptor_path(
            call.thread, std::strtoul(&call.source[call.source.rfind('/') + 1], nullptr, 10));
      }
      change.kind = Change::Kind::link;
      change.file = file_at(source);
      if (change.file < 0) return start_.proceed(event);
      result = ::linkat(AT_FDCWD, source.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW);
      break;
    case FileCall::Kind::rename:
      change.kind =
          (call.flags & RENAME_EXCHANGE) != 0 ? Change::Kind::exchange : Change::Kind::rename;
      result =
          ::syscall(SYS_renameat2, AT_FDCWD, source.c_str(), AT_FDCWD, path.c_str(), call.flags);
      break;
    default:
      change.kind = Change::Kind::remove;
      result = ::unlinkat(AT_FDCWD, path.c_str(), call.flags);
  }
  if (result != 0) return start_.calls().fail(call, errno);
  if (!event.path.empty()) log_.add(change);
  start_.calls().answer(call, 0);
}

void ChangeRecorder::begin_write(const FileCall& call, OpenFile file) {
  const DescriptorState state = descriptor_state(call.thread, call.descriptor);
  std::tie(file.change.offset, file.change.length) = written_range(call, state.position);
  if ((state.flags & O_APPEND) != 0) file.change.offset = size_on_disk(file.reader);
  file.change.is_synchronous = (state.flags & O_DSYNC) != 0;
  write_ = std::move(file);
}

void ChangeRecorder::settle(pid_t thread) {
  if (write_) {
    // Another thread's write is over once the file has grown to its end, or the thread has blocked.
    // A thread that overwrites and then computes shows neither, and gets the time of a slow disk.
    const Change& write = write_->change;
    const uint64_t end = write.offset + write.length;
    const bool grows = end > log_.size_of(log_.latest(write.file));
    const auto deadline =
        seconds_from_now((grows ? 1 : 0.02) + static_cast<double>(write.length) / 5e7);
    while (write_->thread != thread && !(grows && size_on_disk(write_->reader) >= end) &&
           is_runnable(write_->thread) && Clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
    log_.add(write, write_->reader.get());
    write_.reset();
  }
  std::erase_if(mapped_, [&](const auto& entry) {
    const OpenFile& file = entry.second;
    log_differences(file);
    if (file.thread != thread) return false;
    const std::string path =
        std::filesystem::read_symlink(descriptor_path(::getpid(), file.reader.get()));
    return std::ranges::count(writable_mappings(thread), path, &Mapping::path) == 0;
  });
}

// Logs each run of blocks in which the file differs from its latest version, as one write.
void ChangeRecorder::log_differences(const OpenFile& file) {
  constexpr uint64_t kBlock = 1 << 20;
  if (file.reader.get() < 0) return;
  const FileVersion logged = log_.latest(file.change.file);
  const uint64_t size = size_on_disk(file.reader);
  Change write = file.change;
  const auto flush = [&] {
    if (write.length > 0) log_.add(write, file.reader.get());
    write.length = 0;
  };
  std::vector<char> real, known;
  for (uint64_t offset = 0; offset < size; offset += kBlock) {
    real.resize(std::min(kBlock, size - offset));
    known.resize(real.size());
    checked(::pread(file.reader.get(), real.data(), real.size(), static_cast<off_t>(offset)),
            "read " + file.change.path);
    log_.read(logged, offset, known);
    if (real == known) {
      flush();
      continue;
    }
    if (write.length == 0)
      write.offset = offset + (std::ranges::mismatch(real, known).in1 - real.begin());
    const auto last = std::mismatch(real.rbegin(), real.rend(), known.rbegin()).first;
    write.length = offset + (real.rend() - last) - write.offset;
  }
  flush();
  if (size != log_.size_of(log_.latest(write.file))) {
    write.kind = Change::Kind::resize;
    write.offset = size;
    log_.add(write);
  }
}

void ChangeRecorder::finish(const ChangeOrigin& origin) {
  settle(0);
  for (const auto& entry : std::filesystem::recursive_directory_iterator(out_)) {
    const int file = entry.is_symlink() ? -1 : file_at(entry);
    if (file < 0) continue;
    log_differences(
        {{.path = entry.path().lexically_relative(out_), .file = file, .origin = origin},
         0,
         Descriptor(::open(entry.path().c_str(), O_RDONLY | O_CLOEXEC))});
  }
}

}  // namespace harness::resume
