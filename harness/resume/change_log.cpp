#include "resume/change_log.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>

#include "supervisor/interrupts.h"
#include "values/errors.h"

namespace harness::resume {
namespace {

constexpr size_t kMostCallEnds = 64;
constexpr uint64_t kCopyBlock = 1 << 20;

// Returns the number of bytes copied, which is smaller if `from` ends early.
uint64_t copy_range(int from, uint64_t from_offset, int to, uint64_t to_offset, uint64_t length) {
  std::vector<char> block(std::min(length, kCopyBlock));
  uint64_t done = 0;
  while (done < length) {
    check_interrupts();
    const ssize_t got = checked(::pread(from, block.data(), std::min(length - done, kCopyBlock),
                                        static_cast<off_t>(from_offset + done)),
                                "read a recorded file");
    if (got == 0) break;
    done += checked(::pwrite(to, block.data(), got, static_cast<off_t>(to_offset + done)),
                    "write in the scratch folder");
  }
  return done;
}

[[noreturn]] void refuse_long_recording(size_t limit, const char* what) {
  throw UsageError(fmt::format(
      "the command makes more than {} {} under {{out}}, which is the limit; give it fewer steps",
      limit, what));
}

}  // namespace

ChangeLog::ChangeLog(const std::filesystem::path& data_file)
    : data_(checked(::open(data_file.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
                    "write " + data_file.string())) {}

int ChangeLog::add_file() {
  if (edits_.size() == kMostFiles) refuse_long_recording(kMostFiles, "files");
  edits_.emplace_back();
  sizes_.emplace_back();
  return file_count() - 1;
}

bool ChangeLog::extend_last_write(const Change& change) {
  if (changes_.empty()) return false;
  Change& last = changes_.back();
  if (last.kind != Change::Kind::write || last.file != change.file ||
      last.offset + last.length != change.offset || last.origin.process != change.origin.process ||
      last.origin.step != change.origin.step || change.is_synchronous) {
    return false;
  }
  if (last.call_ends.size() == kMostCallEnds) {
    // Drop the end that lies closest to the one before, so that the rest stay spread out.
    size_t closest = 1;
    const auto gap = [&](size_t i) { return last.call_ends[i] - last.call_ends[i - 1]; };
    for (size_t i = 2; i < kMostCallEnds; ++i) closest = gap(i) < gap(closest) ? i : closest;
    last.call_ends.erase(last.call_ends.begin() + static_cast<ptrdiff_t>(closest));
  }
  last.call_ends.push_back(last.length);
  last.length += change.length;
  last.time = change.time;
  ++last.calls;
  uint64_t& size = sizes_[change.file].back();
  size = std::max(size, change.offset + change.length);
  return true;
}

void ChangeLog::add(Change change, int data) {
  ::clock_gettime(CLOCK_REALTIME, &change.time);
  if (change.kind == Change::Kind::write) {
    change.stored_at = stored_bytes_;
    change.length = copy_range(data, change.offset, data_.get(), stored_bytes_, change.length);
    stored_bytes_ += change.length;
    if (change.length == 0 || extend_last_write(change)) return;
  }
  if (changes_.size() == kMostChanges) refuse_long_recording(kMostChanges, "changes");
  if (change.edits_file()) {
    const uint64_t size = change.kind == Change::Kind::resize ? 0 : size_of(latest(change.file));
    sizes_[change.file].push_back(std::max(size, change.offset + change.length));
    edits_[change.file].push_back(changes_.size());
  }
  changes_.push_back(std::move(change));
}

uint64_t ChangeLog::size_of(const FileVersion& version) const {
  const uint64_t size = version.edits == 0 ? 0 : sizes_[version.file][version.edits - 1];
  if (version.torn == 0) return size;
  return std::max(size, changes_[edits_[version.file][version.edits]].offset + version.torn);
}

void ChangeLog::read(const FileVersion& version, uint64_t offset, std::span<char> bytes) const {
  std::ranges::fill(bytes, 0);
  const uint64_t end = offset + bytes.size();
  for (size_t i = 0; i < version.edits + (version.torn > 0 ? 1 : 0); ++i) {
    const Change& edit = changes_[edits_[version.file][i]];
    const uint64_t from = std::clamp(edit.offset, offset, end);
    if (edit.kind == Change::Kind::resize) {
      std::ranges::fill(bytes.subspan(from - offset), 0);
      continue;
    }
    const uint64_t to =
        std::min(end, edit.offset + (i < version.edits ? edit.length : version.torn));
    if (from >= to) continue;
    checked(::pread(data_.get(), &bytes[from - offset], to - from,
                    static_cast<off_t>(edit.stored_at + from - edit.offset)),
            "read a recorded file");
  }
}

std::string ChangeLog::head_of(const FileVersion& version) const {
  std::string head(std::min<uint64_t>(size_of(version), 512), '\0');
  read(version, 0, head);
  return head;
}

void ChangeLog::write_to(const FileVersion& version, int descriptor) const {
  // Nothing is left of what came before the file was last emptied.
  size_t first = version.edits;
  while (first > 0 && sizes_[version.file][first - 1] != 0) --first;
  for (size_t i = first; i < version.edits + (version.torn > 0 ? 1 : 0); ++i) {
    const Change& edit = changes_[edits_[version.file][i]];
    if (edit.kind == Change::Kind::resize) {
      checked(::ftruncate(descriptor, static_cast<off_t>(edit.offset)), "resize a file");
    } else {
      copy_range(data_.get(), edit.stored_at, descriptor, edit.offset,
                 i < version.edits ? edit.length : version.torn);
    }
  }
}

}  // namespace harness::resume
