// A checkpoint of any format, opened for reading: tensors and plain values under flat, dotted keys.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint_tools/part.h"
#include "checkpoint_tools/problems.h"
#include "checkpoint_tools/progress.h"
#include "checkpoint_tools/row_major_reader.h"
#include "formats/dcp/index.h"
#include "formats/pickle/flatten.h"

namespace harness {

// A tensor or another value. Its checkpoint must outlive it.
struct Leaf {
  std::string key;
  std::optional<shardproof::Error> error;  // Why it cannot be read.
  bool is_lost = false;  // Whether that is only because a data file is missing or too short.

  // A tensor has these.
  impl::Dtype dtype = nullptr;
  shardproof::Box whole;             // Its size is the tensor's shape.
  const impl::Item* item = nullptr;  // Lists its chunks. If null, `whole` is the only one.
  RowMajorReader::OpenChunk open;
  std::string tied_to;  // In a torch.save file, an earlier key of the very same tensor, if any.

  // Any other value has these. `value` is null where `same_as` names the key that it is listed at.
  std::shared_ptr<impl::OwnedPickle> pickle;
  const impl::PyValue* value = nullptr;
  std::string same_as;

  // Makes one from the leaf of a flattened pickle, without `open`.
  static Leaf from(const impl::FlatLeaf& flat, std::shared_ptr<impl::OwnedPickle> pickle);

  const shardproof::Shape& shape() const { return whole.size; }
  double bytes() const;  // Those of a tensor that can be read, or else 0.

  // The leaf must outlive the reader. `window` is as for RowMajorReader.
  RowMajorReader read(std::string& window) const;

  std::string type() const;  // The Python class of a value that is not a tensor.
  std::string text() const;  // The whole of a plain value, as `python_text` writes it.
};

// What `verify` has read.
struct Verified {
  size_t items = 0;
  size_t records = 0;
  size_t unchecked_records = 0;  // Those without a checksum.
  double bytes = 0;
  bool has_unchecked_index = false;
};

// Damage is thrown as shardproof::Error, unless it affects only some leaves.
class Checkpoint {
 public:
  virtual ~Checkpoint() = default;

  virtual std::string layout() const = 0;  // As `inspect --json` names it.
  virtual size_t file_count() const = 0;

  // The tensors and plain values, whose keys are the same in every format. A key that would occur
  // twice, as 1 and "1" do in one dict, has " (again 2)" added.
  std::vector<Leaf> leaves();

  // The same, except that a container which a DCP stores whole stays one item.
  std::vector<Leaf> items();

  // Reads every byte.
  virtual Verified verify(Problems& problems, Progress& progress) = 0;

 protected:
  virtual std::vector<Leaf> list(bool enters_containers) = 0;
};

// Throws shardproof::Error, or UsageError if the part `is_only` and is of a kind that this release
// cannot read.
std::unique_ptr<Checkpoint> open_checkpoint(const Part& part);

// The two kinds that `open_checkpoint` chooses between.
std::unique_ptr<Checkpoint> open_indexed_checkpoint(const Part& part);
std::unique_ptr<Checkpoint> open_torch_checkpoint(const Part& part);

// Returns the file for each key. Throws shardproof::Error, naming the map.
std::map<std::string, std::string> read_weight_map(const std::filesystem::path& file);

// A pickle may make calls whose results it discards, and its leaves do not show what those do. If
// it has any, this adds a leaf with an error that says so. `name` is the pickle's, for the message.
void add_side_effects(std::vector<Leaf>& leaves, const impl::Pickle& pickle, const std::string& key,
                      const std::string& name);

}  // namespace harness
