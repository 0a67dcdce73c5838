#include "faults/damage.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <fstream>

#include "values/errors.h"
#include "values/text.h"

namespace harness {
namespace {

namespace fs = std::filesystem;
using How = op::Corrupt::How;

// Only this many bytes at the start of each file are searched for tensor data.
constexpr uintmax_t kSearchedBytes = 64 << 20;
constexpr int64_t kShortestSample = 8;
constexpr int64_t kLongestSample = 32;
constexpr size_t kSampledTensors = 64;

std::string head_of(const fs::path& file) {
  std::string bytes(std::min(fs::file_size(file), kSearchedBytes), '\0');
  std::ifstream(file, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

bool is_index(const fs::path& file) {
  return glob_match("*metadata*", file.filename().string()) ||
         glob_match("*index*", file.filename().string()) ||
         glob_match("*manifest*", file.filename().string());
}

// Returns the offset of the first non-empty storage in a torch.save (zip) archive. DCP's data files
// are concatenations of such archives.
std::optional<size_t> storage_in_archive(std::string_view bytes) {
  constexpr std::string_view kEntry = "PK\3\4";
  constexpr size_t kLengthsAt = 26;
  constexpr size_t kNameAt = 30;
  for (size_t at = bytes.find(kEntry); at != std::string::npos && at + kNameAt < bytes.size();
       at = bytes.find(kEntry, at + 1)) {
    std::array<uint16_t, 2> lengths{};  // The lengths of the name and of the extra field.
    std::memcpy(lengths.data(), &bytes[at + kLengthsAt], sizeof lengths);
    const size_t payload = at + kNameAt + lengths[0] + lengths[1];
    if (payload >= bytes.size() ||
        !glob_match("*/data/*", bytes.substr(at + kNameAt, lengths[0]))) {
      continue;
    }
    const bool is_empty =
        bytes.substr(payload).starts_with(kEntry) || bytes.substr(payload).starts_with("PK\7\x08");
    if (!is_empty) return payload;
  }
  return std::nullopt;
}

// Returns the offset of a saved tensor's first elements, found by searching for their bytes. This
// works for any format that stores elements unchanged.
std::optional<size_t> known_elements(std::string_view bytes, const State& saved) {
  for (int64_t length = kLongestSample; length >= kShortestSample; length /= 2) {
    for (size_t i = 0; i < std::min(saved.tensors.size(), kSampledTensors); ++i) {
      const Tensor& tensor = saved.tensors[i];
      const int64_t count = length / tensor.dtype->size;
      if (!tensor.content || count == 0 || numel(tensor.shape) < count) continue;
      const std::string sample = tensor.content->bytes(0, count);
      // A sample that is mostly zeros could match a header by chance.
      if (std::ranges::count(sample, '\0') * 2 > length) continue;
      if (const size_t at = bytes.find(sample); at != std::string::npos) return at;
    }
  }
  return std::nullopt;
}

// A file, and the offset of a byte in it that a load depends on.
using FileOffset = std::pair<fs::path, size_t>;

FileOffset offset_in_index(const std::vector<fs::path>& files) {
  const auto index = std::ranges::find_if(files, is_index);
  if (index == files.end()) throw Skipped("the checkpoint has no index file to damage");
  // The offset is rounded down to a power of two, so that the length of a path stored in the index
  // does not decide which byte is damaged.
  return {*index, std::bit_floor(fs::file_size(*index) / 2)};
}

FileOffset offset_in_data(std::vector<fs::path> files, const State& saved, bool needs_payload) {
  const auto found = std::ranges::find_if(files, is_index);
  const std::string index = found == files.end() ? "" : head_of(*found);
  std::erase_if(files, [](const fs::path& file) { return is_index(file) || fs::is_empty(file); });
  // Prefer files that the index names, since the others may be left over from an earlier save.
  std::ranges::stable_partition(files, [&](const fs::path& file) {
    return index.find(file.filename().string()) != std::string::npos;
  });
  for (const fs::path& file : files) {
    const std::string bytes = head_of(file);
    auto at = storage_in_archive(bytes);
    if (!at) at = known_elements(bytes, saved);
    if (at) return {file, *at};
  }
  if (needs_payload || files.empty()) {
    throw Skipped("no tensor data can be recognised in the checkpoint's files");
  }
  return {files[0], fs::file_size(files[0]) / 2};
}

// `at` is the offset of the byte in which to flip a bit, or the length to cut the file to.
void damage_file(const fs::path& file, How how, size_t at, int64_t bit) {
  if (how == How::remove) {
    fs::remove(file);
  } else if (how == How::truncate) {
    fs::resize_file(file, at);
  } else {
    std::fstream stream(file, std::ios::in | std::ios::out | std::ios::binary);
    const int byte = stream.seekg(static_cast<std::streamoff>(at)).get();
    stream.seekp(static_cast<std::streamoff>(at)).put(static_cast<char>(byte ^ (1 << (bit % 8))));
    if (!stream.flush()) throw std::runtime_error("cannot change " + file.string());
  }
}

// Returns the offsets at which a sweep damages a file. The middle comes first, since it is the
// likeliest to hold tensor data.
std::vector<size_t> sweep_offsets(size_t size, How how) {
  if (how == How::remove) return {0};
  if (size == 0) return {};
  if (how == How::truncate) return {size / 2, size - 1, 0};
  return {size / 2, size / 8, size * 7 / 8, size - 1, 0};
}

}  // namespace

std::vector<fs::path> files_of(const fs::path& checkpoint) {
  if (fs::is_regular_file(checkpoint)) return {checkpoint};
  std::vector<fs::path> files;
  std::error_code missing;
  for (const auto& entry : fs::recursive_directory_iterator(checkpoint, missing)) {
    if (entry.is_regular_file()) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

void damage(const fs::path& checkpoint, const op::Corrupt& corrupt, const State& saved, int bit) {
  const std::vector<fs::path> files = files_of(checkpoint);
  const auto [file, at] = corrupt.in_index()
                              ? offset_in_index(files)
                              : offset_in_data(files, saved, corrupt.how == How::flip_bit);
  const bool cuts = corrupt.how == How::truncate;
  damage_file(file, corrupt.how, cuts ? std::max<size_t>(at, fs::file_size(file) / 2) : at, bit);
}

std::string damage_for_sweep(const fs::path& checkpoint, How how, int64_t nth) {
  std::vector<fs::path> files = files_of(checkpoint);
  if (files.empty()) throw Skipped("the checkpoint has no file to damage");
  std::ranges::stable_sort(files, std::greater(),
                           [](const fs::path& file) { return fs::file_size(file); });
  int64_t seen = 0;
  for (const fs::path& file : files) {
    for (const size_t at : sweep_offsets(fs::file_size(file), how)) {
      if (++seen < nth) continue;
      damage_file(file, how, at, nth);
      const std::string name = file.lexically_relative(checkpoint.parent_path());
      return how == How::remove ? name + " was deleted"
             : how == How::truncate
                 ? fmt::format("{} was cut to {} bytes", name, at)
                 : fmt::format("bit {} of byte {} of {} was flipped", nth % 8, at, name);
    }
  }
  return "";
}

void move_checkpoint(const fs::path& from, const fs::path& to,
                     const std::set<fs::path>& other_checkpoints) {
  fs::create_directories(to.parent_path());
  std::error_code missing;
  const fs::directory_iterator beside(from.parent_path(), missing);
  for (const fs::path& entry : std::vector<fs::path>(begin(beside), end(beside))) {
    if (other_checkpoints.contains(entry) ||
        !(entry.string() + ".").starts_with(from.string() + "."))
      continue;
    fs::rename(entry, to.string() + entry.string().substr(from.string().size()));
  }
}

}  // namespace harness
