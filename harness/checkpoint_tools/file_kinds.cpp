#include "checkpoint_tools/file_kinds.h"

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "base/little_endian.h"
#include "checkpoint_tools/problems.h"
#include "checkpoint_tools/side_files.h"
#include "formats/dcp/file_names.h"
#include "formats/pickle/pickle_length.h"
#include "formats/torch_save/torch_archive.h"
#include "formats/zip/zip_constants.h"
#include "values/text.h"

namespace harness {
namespace {

namespace fs = std::filesystem;
using impl::TorchFormat;

bool matches_any(const std::string& name, std::initializer_list<std::string_view> patterns) {
  return std::ranges::any_of(
      patterns, [lowered = lower(name)](auto pattern) { return glob_match(pattern, lowered); });
}

// Many formats end in .bin or .pkl, so of those only the training libraries' own names count.
bool is_named_like_torch_file(const std::string& name) {
  return matches_any(
      name, {"*.pt", "*.pth", "*.ckpt", "*.pth.tar", "*.pt.tar", "*pytorch_model*.bin",
             "adapter_model*.bin", "pytorch_lora_weights.bin", "optimizer*.bin", "scheduler*.bin",
             "sampler*.bin", "dl_state_dict*.bin", "training_args.bin", "random_states_*.pkl",
             "custom_checkpoint_*.pkl"});
}

// Whether a zip archive starts with data.pkl, padded by the extra field "FB" as only PyTorch does.
bool starts_as_torch_archive(std::string_view start) {
  if (start.size() < impl::zip::kLocalHeaderBytes) return false;
  const size_t name_bytes =
      impl::ByteCursor(start.substr(impl::zip::kLocalHeaderBytes - 4)).number(2);
  return start.substr(0, impl::zip::kLocalHeaderBytes + name_bytes + 2).ends_with("/data.pklFB");
}

// Whether a file of any name was written by torch.save or torch.jit.save. Either of its ends may be
// damaged.
bool has_torch_contents(const impl::ByteRange& file, const std::string& start) {
  const std::optional<TorchFormat> format = impl::torch_format_of(start);
  if (format == TorchFormat::legacy) return true;
  if (format == TorchFormat::zip && starts_as_torch_archive(start)) return true;
  bool has_entries = false;
  error_of([&] {
    const impl::ZipReader zip(file);
    has_entries =
        zip.contains("data.pkl") && (zip.contains("version") || zip.contains(".data/version"));
  });
  return has_entries;
}

// Returns why a file that pickle.dump may have written is not judged, or nothing if it is.
std::optional<std::string> why_not_one_pickle(const impl::ByteRange& file,
                                              const std::string& start) {
  if (start.empty() || start.starts_with("version http")) return std::nullopt;
  if (impl::torch_format_of(start) != TorchFormat::pickle) return "not a pickle of protocol 2 to 5";
  if (file.size() > kMaxSideFileBytes) return "a pickle of over 100 MB";
  const impl::ByteRange bytes = file.loaded();
  if (bytes.view().find("joblib.numpy_pickle") != std::string::npos) return "a file of joblib";
  int64_t length = file.size();
  error_of([&] { length = impl::pickle_length(bytes, 0); });  // Opening it reports any damage.
  if (length < file.size()) return "more data follows its first pickle";
  return std::nullopt;
}

// DeepSpeed's `latest` holds the name of a folder, and Megatron's tracker the number of one.
void add_tag(Listing& listing, const std::string& name, const std::string& text) {
  std::string target(trim(text));
  if (target.empty()) return listing.add_damaged(name, "it is empty, and so names no checkpoint");
  if (one_line(target) != target) return listing.add_not_judged(name, "it holds no single name");
  if (target.ends_with('/')) target.pop_back();
  if (target.starts_with('/')) target = fs::path(target).filename();
  const auto has_that_number = [&](const std::string& other) {
    const std::string stem = other.substr(0, other.find('.'));
    if (!impl::matches_pattern(target, "#") || !stem.ends_with(target)) return false;
    const size_t last = stem.substr(0, stem.size() - target.size()).find_last_not_of('0');
    return last == std::string::npos || stem[last] < '0' || stem[last] > '9';
  };
  std::error_code ignored;
  if (!fs::exists(listing.folder / target, ignored) &&
      std::ranges::none_of(listing.folders, has_that_number) &&
      std::ranges::none_of(listing.files, has_that_number)) {
    return listing.add_damaged(name, "it names the checkpoint " + target + ", which is missing");
  }
  listing.add(Part::Kind::pointer, name).detail = target;
}

void add_by_contents(Listing& listing, const std::string& name, bool is_tag) {
  constexpr int64_t kStartBytes = 512;
  constexpr size_t kTarMagicAt = 257;
  const impl::ByteRange file = open_stored(listing.folder / name);
  const std::string start = file.read(0, std::min(file.size(), kStartBytes));
  std::optional<std::string> refusal;
  if (is_tag && file.size() < kStartBytes) return add_tag(listing, name, start);
  if (matches_any(name, {"*.json"})) {
    if (file.size() > kMaxSideFileBytes) return listing.add_not_judged(name, "JSON of over 100 MB");
    listing.add(Part::Kind::json, name, {name});
    return;
  }
  if (!impl::torch_format_of(start) && start.find("ustar", kTarMagicAt) == kTarMagicAt) {
    refusal = "a tar archive";
  } else if (is_named_like_torch_file(name) || has_torch_contents(file, start)) {
    refusal = std::nullopt;
  } else if (matches_any(name, {"*.pkl", "*.pickle"})) {
    refusal = why_not_one_pickle(file, start);
  } else if (start.starts_with("version https://git-lfs")) {
    refusal = "a Git LFS pointer; run git lfs pull";
  } else {
    refusal = start.empty() ? "an empty file" : "not a known format";
  }
  if (refusal) return listing.add_not_judged(name, *refusal);
  listing.add(Part::Kind::torch, name, {name});
}

}  // namespace

void add_by_kind(Listing& listing, const std::string& name) {
  if (name.ends_with(".distcp") || impl::is_rank_index(name)) {
    return listing.add_not_judged(name, "it is read only through an index that names it");
  }
  // Among these are the ._model.safetensors that macOS makes.
  if (name.starts_with('.')) return listing.add_not_judged(name, "a hidden file");
  const bool is_tag =
      matches_any(name, {"latest", "latest_universal", "latest_checkpointed_iteration.txt"});
  std::error_code ignored;
  if (fs::is_other(listing.folder / name, ignored)) {
    return listing.add_not_judged(name, "a pipe, a socket or a device");
  }
  try {
    add_by_contents(listing, name, is_tag);
  } catch (const shardproof::Error& error) {
    const bool matters = is_tag || is_named_like_torch_file(name) ||
                         matches_any(name, {"*.json", "checkpoint*", "last", "best"});
    if (matters && error.kind() == shardproof::ErrorKind::io) throw;
    listing.add(matters ? Part::Kind::damaged : Part::Kind::not_judged, name).detail = error.what();
  }
}

}  // namespace harness
