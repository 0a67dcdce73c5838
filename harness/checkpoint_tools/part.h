// What the tools find at a path, as a list of parts. A part is one thing to judge: a checkpoint,
// which may be made of many files, a side file, or something that is missing or is not judged.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "storage/byte_range.h"
#include "storage/folder.h"

namespace harness {

namespace impl = shardproof::detail;

struct Part {
  enum class Kind {
    dcp,
    safetensors,
    torch,       // One or more files of torch.save or pickle.dump.
    json,        // A side file.
    pointer,     // A `latest` tag or a link. `detail` is the folder that it names.
    damaged,     // `detail` is a whole message.
    not_judged,  // `detail` says why.
  };

  Kind kind;
  std::string name;  // Relative to the path that was given, which is "." itself.
  std::string detail;

  std::filesystem::path folder;    // Where its files are, as messages name it.
  std::string directory;           // That folder, relative and with a final slash, or else empty.
  std::vector<std::string> files;  // Its data files.
  std::string index;               // The weight map, or a .metadata that was named, if any.

  // Whether it is one safetensors file whose tensors are taken as they stand, even if shards.
  bool stands_alone = false;
  // Which of Hugging Face's weights it is, such as "model" or "adapter_model", if any.
  std::string weights;
  // Whether it is what its folder stands for: the DCP, the model's weights, or the safetensors.
  bool is_main = false;
  // Whether nothing else was found, so that failing to understand it is bad usage.
  bool is_only = false;

  bool is_checkpoint() const { return kind <= Kind::torch; }
  impl::Folder stored_in() const { return {impl::native_file_system(), folder}; }
  double bytes() const;  // The size of those data files that are there.
};

// The size of all the checkpoints among the parts.
double checkpoint_bytes(const std::vector<Part>& parts);

// One folder, while its files are sorted into parts.
struct Listing {
  std::filesystem::path folder;
  std::string directory;            // As in Part.
  std::set<std::string> files;      // All that is not a folder, broken links included.
  std::set<std::string> folders;    // Links to folders included.
  std::set<std::string> unclaimed;  // The files that belong to no part yet.
  std::vector<Part> parts;

  // Adds a part that is named after `file`, and claims that file and `data_files`. The result is
  // valid until the next call.
  Part& add(Part::Kind kind, const std::string& file, std::vector<std::string> data_files = {});
  void add_not_judged(const std::string& file, std::string reason);
  void add_damaged(const std::string& file, const std::string& problem);

  impl::Folder stored_in() const { return {impl::native_file_system(), folder}; }
};

// Throws shardproof::Error: `io`, or `corrupt` if the file is missing. The message names it.
impl::ByteRange open_stored(const std::filesystem::path& file);

}  // namespace harness
