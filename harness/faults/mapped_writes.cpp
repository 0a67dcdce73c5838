#include "faults/mapped_writes.h"

#include <fcntl.h>

#include <algorithm>

namespace harness {
namespace {

std::string contents_of(const Descriptor& file) {
  std::string bytes(std::max<off_t>(::lseek(file.get(), 0, SEEK_END), 0), '\0');
  bytes.resize(std::max<ssize_t>(::pread(file.get(), bytes.data(), bytes.size(), 0), 0));
  return bytes;
}

}  // namespace

void MappedWrites::watch(const std::string& path) {
  File& file = files_[path] = {Descriptor(::open(path.c_str(), O_RDWR | O_CLOEXEC))};
  file.bytes = contents_of(file.descriptor);
}

std::string MappedWrites::find_changed_file() {
  for (auto& [path, file] : files_) {
    std::optional<std::string> before = std::exchange(file.bytes, contents_of(file.descriptor));
    if (!before || before == file.bytes || before->size() != file.bytes->size()) continue;
    changed_ = &file;
    before_ = std::move(*before);
    return path;
  }
  return "";
}

void MappedWrites::tear() const {
  const std::string& after = changed_->bytes.value();
  const auto first = std::ranges::mismatch(before_, after).in1 - before_.begin();
  const auto end =
      before_.rend() - std::mismatch(before_.rbegin(), before_.rend(), after.rbegin()).first;
  const auto middle = (first + end) / 2;
  checked(::pwrite(changed_->descriptor.get(), &before_[middle], end - middle, middle),
          "tear a mapped file");
}

void MappedWrites::note(const FileCall& call) {
  const auto found = files_.find(call.path);
  if (found != files_.end() && call.point == Fault::Point::write && !call.changes_nothing)
    found->second.bytes.reset();
}

}  // namespace harness
