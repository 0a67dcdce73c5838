#include "checkpoint_tools/part.h"

#include <memory>
#include <utility>

namespace harness {

double Part::bytes() const {
  double total = 0;
  for (const std::string& file : files) {
    std::error_code missing;
    const uintmax_t size = std::filesystem::file_size(folder / file, missing);
    if (!missing) total += static_cast<double>(size);
  }
  return total;
}

double checkpoint_bytes(const std::vector<Part>& parts) {
  double bytes = 0;
  for (const Part& part : parts) bytes += part.is_checkpoint() ? part.bytes() : 0;
  return bytes;
}

Part& Listing::add(Part::Kind kind, const std::string& file, std::vector<std::string> data_files) {
  unclaimed.erase(file);
  for (const std::string& data_file : data_files) unclaimed.erase(data_file);
  std::string name = directory + file;
  if (file.empty()) name = directory.empty() ? "." : directory.substr(0, directory.size() - 1);
  return parts.emplace_back(
      Part{kind, std::move(name), {}, folder, directory, std::move(data_files)});
}

void Listing::add_not_judged(const std::string& file, std::string reason) {
  add(Part::Kind::not_judged, file).detail = std::move(reason);
}

void Listing::add_damaged(const std::string& file, const std::string& problem) {
  add(Part::Kind::damaged, file).detail =
      (file.empty() ? folder : folder / file).string() + ": " + problem;
}

impl::ByteRange open_stored(const std::filesystem::path& file) {
  std::error_code ignored;
  if (std::filesystem::is_symlink(file, ignored) && !std::filesystem::exists(file, ignored) &&
      ignored != std::errc::permission_denied) {
    impl::throw_corrupt(file.string() + ": it is a broken link to " +
                        std::filesystem::read_symlink(file, ignored).string());
  }
  std::shared_ptr<const impl::InputFile> opened = impl::native_file_system().open(file);
  if (!opened) impl::throw_corrupt(file.string() + ": the file is missing");
  return impl::ByteRange(std::move(opened));
}

}  // namespace harness
