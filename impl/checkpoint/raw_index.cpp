#include "checkpoint/raw_index.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <memory>
#include <optional>
#include <set>
#include <utility>

#include "base/errors.h"
#include "base/wire.h"
#include "checkpoint/index_merge.h"
#include "formats/dcp/chunk_table.h"
#include "formats/dcp/file_names.h"
#include "formats/pickle/opcodes.h"
#include "formats/safetensors/safetensors.h"
#include "formats/safetensors/weight_map.h"

namespace shardproof::detail {
namespace {

constexpr std::string_view kSafetensorsSuffix = ".safetensors";
constexpr std::string_view kWeightMapSuffix = ".safetensors.index.json";
constexpr std::string_view kUsualWeightMap = "model.safetensors.index.json";
constexpr int64_t kMaxIndexBytes = kMaxPickleBytes + kTrailerBytes;

ByteRange open_file(const Folder& folder, const std::string& name) {
  std::shared_ptr<const InputFile> file = folder.files().open(folder / name);
  if (!file) throw_corrupt("the file is missing");
  return ByteRange(std::move(file));
}

std::string read_within(const ByteRange& file, int64_t limit) {
  if (file.size() > limit) {
    throw_corrupt("it has " + std::to_string(file.size()) + " bytes, over the limit of " +
                  std::to_string(limit));
  }
  return file.read(0, file.size());
}

RawIndex::File read_whole(const Folder& folder, const std::string& name, int64_t limit) {
  return with_context((folder / name).string(), [&] {
    const ByteRange file = open_file(folder, name);
    return RawIndex::File{name, read_within(file, limit), file.size()};
  });
}

RawIndex read_dcp(const Folder& folder, const std::vector<std::string>& names, IndexPart part) {
  RawIndex raw{is_rank_index(names[0]) ? CheckpointFormat::dcp_per_rank : CheckpointFormat::dcp};
  if (raw.format == CheckpointFormat::dcp) {
    with_context((folder / names[0]).string(), [&] {
      const ByteRange file = open_file(folder, names[0]);
      auto directory = part == IndexPart::whole ? std::nullopt : read_table_directory(file);
      raw.is_directory = directory.has_value();
      raw.files.push_back({names[0],
                           directory ? std::move(*directory) : read_within(file, kMaxIndexBytes),
                           file.size()});
    });
    return raw;
  }
  for (const std::string& name : names) {
    raw.files.push_back(read_whole(folder, name, kMaxIndexBytes));
  }
  return raw;
}

// In a name such as model-00002-of-00003.safetensors, returns where "00002-of-00003" starts.
constexpr std::string_view kNumbering = "00002-of-00003";
std::optional<size_t> find_numbering(std::string_view name) {
  name = name.substr(0, name.rfind('.'));
  if (name.size() < kNumbering.size()) return std::nullopt;
  const size_t start = name.size() - kNumbering.size();
  if (name[start + 5] != '-' || !matches_pattern(name.substr(start), "#-of-#")) return std::nullopt;
  return start;
}

RawIndex read_one_file(const Folder& target, IndexPart part) {
  const Folder folder(target.files(), target.path().parent_path());
  const std::string name = target.path().filename();
  if (name.ends_with(kSafetensorsSuffix)) return read_safetensors(folder, {name});
  if (name.ends_with(kWeightMapSuffix)) return read_mapped(folder, name);
  if (name.ends_with(kIndexName)) return read_dcp(folder, {name}, part);
  throw Error(ErrorKind::not_found,
              target.path().string() +
                  " is not a checkpoint: name its folder, its .metadata or a .safetensors file");
}

// Returns the names of the per-rank indexes that must exist. The number of ranks is recorded
// nowhere, so it is taken from the highest rank in any file's name.
std::vector<std::string> rank_indexes(const std::vector<std::string>& names) {
  size_t last = 0;
  for (const std::string& name : names) {
    if (!is_rank_index(name) && !is_pytorch_data_file(name)) continue;
    size_t rank = 0;
    std::from_chars(name.data() + 2, name.data() + name.size(), rank);
    // The cap keeps a huge number from making a huge list. A list of that length already has an
    // index that is missing.
    last = std::max(last, std::min(rank, names.size()));
  }
  std::vector<std::string> indexes;
  for (size_t rank = 0; rank <= last; ++rank) {
    indexes.push_back(fmt::format("__{}.metadata", rank));
  }
  return indexes;
}

RawIndex read_folder(const Folder& folder, IndexPart part) {
  if (folder.files().open(folder / kIndexName))
    return read_dcp(folder, {std::string(kIndexName)}, part);
  const std::vector<std::string> names = folder.files().list(folder.path());
  if (std::ranges::any_of(names, is_rank_index)) return read_dcp(folder, rank_indexes(names), part);
  std::set<std::string> maps;
  std::set<std::string> safetensors;
  const bool has_whole_model = std::ranges::count(names, "model.safetensors") > 0;
  for (const std::string& name : names) {
    // Transformers prefers that file to a variant, and to the shards of an earlier save.
    const bool is_other_version =
        name != "model.safetensors" &&
        (name.starts_with("model.") || matches_pattern(name, "model-#-of-#.safetensors"));
    if (has_whole_model && is_other_version) continue;
    // Names with a leading dot are those of other programs, such as the ._ files of macOS.
    if (name.starts_with('.')) continue;
    if (name.ends_with(kWeightMapSuffix)) maps.insert(name);
    if (name.ends_with(kSafetensorsSuffix)) safetensors.insert(name);
  }
  if (maps.contains(std::string(kUsualWeightMap))) {
    return read_mapped(folder, std::string(kUsualWeightMap));
  }
  if (maps.size() == 1) return read_mapped(folder, *maps.begin());
  if (!maps.empty()) {
    throw Error(ErrorKind::unsupported, folder.path().string() + " has both " + *maps.begin() +
                                            " and " + *maps.rbegin() + "; name one of them");
  }
  if (safetensors.empty()) {
    throw Error(ErrorKind::not_found, "there is no checkpoint in " + folder.path().string() +
                                          ": it has no .metadata and no .safetensors file");
  }
  check_numbering(folder, safetensors);
  return read_safetensors(folder, safetensors);
}

}  // namespace

RawIndex read_safetensors(const Folder& folder, const std::set<std::string>& names) {
  RawIndex raw{CheckpointFormat::safetensors};
  for (const std::string& name : names) {
    with_context((folder / name).string(), [&] {
      const ByteRange file = open_file(folder, name);
      raw.files.push_back({name, read_safetensors_header(file), file.size()});
    });
  }
  return raw;
}

RawIndex read_mapped(const Folder& folder, const std::string& name) {
  RawIndex::File map = read_whole(folder, name, kMaxSafetensorsHeaderBytes);
  std::set<std::string> names;
  with_context((folder / name).string(), [&] {
    for (const auto& [key, file] : parse_weight_map(map.bytes)) names.insert(file);
  });
  RawIndex raw = read_safetensors(folder, names);
  raw.weight_map = std::move(map);
  return raw;
}

// Without a weight map, only a gap in the files' numbers shows that one is lost. A rank's shard is
// named shard-N-PART, and a rank writes none for a part that it holds nothing of. So a part counts
// as present if any rank has a file for it.
void check_numbering(const Folder& folder, const std::set<std::string>& names) {
  std::set<std::string> parts;
  for (const std::string& name : names) {
    const size_t dash = name.find('-', std::string_view("shard-").size());
    const bool is_shard =
        dash != std::string::npos && matches_pattern(name.substr(0, dash), "shard-#");
    parts.insert(is_shard ? name.substr(dash + 1) : name);
  }
  for (const std::string& part : parts) {
    const std::optional<size_t> start = find_numbering(part);
    if (!start) continue;
    const int number = std::stoi(part.substr(*start, 5));
    const int count = std::stoi(part.substr(*start + kNumbering.size() - 5, 5));
    for (const int neighbour : {number - 1, number + 1}) {
      if (neighbour < 1 || neighbour > count) continue;
      std::string other = part;
      other.replace(*start, 5, fmt::format("{:05}", neighbour));
      if (!parts.contains(other)) throw_corrupt((folder / other).string() + " is missing");
    }
  }
}

RawIndex read_raw_index(const Folder& target, IndexPart part) {
  if (!target.files().open(target.path())) return read_folder(target, part);
  RawIndex raw = read_one_file(target, part);
  raw.is_one_file = true;
  return raw;
}

Folder folder_of(const RawIndex& raw, const Folder& target) {
  return {target.files(), raw.is_one_file ? target.path().parent_path() : target.path()};
}

Index decode_index(const RawIndex& raw, const Folder& folder, int reader) {
  if (raw.format == CheckpointFormat::safetensors) return merge_safetensors(raw, folder);
  if (raw.format == CheckpointFormat::dcp_per_rank) return merge_rank_indexes(raw, folder, reader);
  const RawIndex::File& file = raw.files.at(0);
  return with_context((folder / file.name).string(), [&] { return decode_index(file.bytes); });
}

std::string encode(const RawIndex& raw) {
  WireWriter out;
  const auto write = [&](const RawIndex::File& file) {
    out.text(file.name);
    out.text(file.bytes);
    out.number(file.size);
  };
  out.number(static_cast<int>(raw.format));
  out.number(raw.is_one_file);
  write(raw.weight_map);
  out.number(raw.is_directory);
  std::ranges::for_each(raw.files, write);
  return out.take();
}

RawIndex decode_raw_index(std::string_view bytes) {
  WireReader in(bytes);
  const auto read = [&] {
    return RawIndex::File{std::string(in.text()), std::string(in.text()), in.number()};
  };
  RawIndex raw{
      static_cast<CheckpointFormat>(in.number()), in.number() != 0, {}, read(), in.number() != 0};
  while (!in.done()) raw.files.push_back(read());
  return raw;
}

}  // namespace shardproof::detail
