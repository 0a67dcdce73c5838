#include "checkpoint_tools/opened_checkpoint.h"

#include <algorithm>
#include <vector>

#include "base/errors.h"
#include "checkpoint/raw_index.h"
#include "checkpoint_tools/tools.h"
#include "values/errors.h"
#include "values/text.h"

namespace harness {

using shardproof::Error;
using shardproof::ErrorKind;

std::optional<std::string> Problems::check(const std::function<void()>& action) {
  constexpr size_t kShown = 50;
  try {
    action();
    return std::nullopt;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::io) throw;
    if (++count_ <= kShown) {
      out_ << (error.kind() == ErrorKind::corrupt ? "DAMAGED  " : "UNREADABLE  ")
           << one_line(error.what()) << '\n';
    }
    if (count_ == kShown + 1) out_ << "Further problems are only counted.\n";
    return error.what();
  }
}

void OpenedCheckpoint::check_indexed(const impl::Item& item) {
  if (item.error) throw Error(*item.error);
  if (item.dtype) impl::check_chunks(item);
}

std::unique_ptr<OpenedCheckpoint> open_checkpoint(const std::filesystem::path& path) {
  const impl::Folder target(impl::native_file_system(), path);
  std::error_code problem;
  if (!std::filesystem::exists(path, problem) && !problem) {
    throw UsageError("there is no file or folder " + quote(path.string()));
  }
  try {
    const impl::RawIndex raw = impl::read_raw_index(target);
    const impl::Folder folder = impl::folder_of(raw, target);
    return std::make_unique<OpenedCheckpoint>(folder, impl::decode_index(raw, folder));
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::corrupt || error.kind() == ErrorKind::io) throw;
    const auto is_data = [](const std::string& name) { return name.ends_with(".distcp"); };
    if (error.kind() == ErrorKind::not_found &&
        std::ranges::any_of(target.files().list(path), is_data)) {
      impl::throw_corrupt(path.string() +
                          " has data files but no .metadata: it is lost, or no save finished");
    }
    throw UsageError(error.what());
  }
}

std::vector<TensorListing> list_tensors(const std::filesystem::path& path) {
  try {
    const std::unique_ptr<OpenedCheckpoint> checkpoint = open_checkpoint(path);
    std::vector<TensorListing> tensors;
    for (const impl::Item& item : checkpoint->index.items) {
      OpenedCheckpoint::check_indexed(item);
      if (!item.dtype) continue;
      tensors.push_back(
          {item.key, std::string(item.dtype->name), {item.shape.begin(), item.shape.end()}});
    }
    return tensors;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::io) throw;
    throw UsageError(error.what());
  }
}

int64_t bytes_of(impl::Dtype dtype, const shardproof::Shape& shape) {
  return impl::volume(shape) * dtype->size;
}

}  // namespace harness
