// The rounds in which the members of a load match the checkpoint with their templates, and each
// plans its own copies. They read the index and the non-tensor items, but no tensor's data.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/error_collector.h"
#include "checkpoint/raw_index.h"
#include "checkpoint/record_reader.h"
#include "formats/dcp/chunk_table.h"
#include "plan/copy_plan.h"
#include "plan/rounds.h"

namespace shardproof::detail {

struct LoadRequest {
  // These three are as in LoadOptions.
  bool strict = true;
  bool cast = false;
  bool skip_other_keys = false;
  Copier::Copy copy = copy_resolved_on_host;

  // Returns the template's manifest, which must outlive the plan, and gets the saved non-tensor
  // leaves. If this is empty, the whole checkpoint is wanted, on `device`.
  std::function<Manifest&()> describe;
  DeviceId device;
  // If set, it is called once the template has been matched with the saved state. It may add
  // errors, change the template's devices, and remove pairings that it has refused.
  std::function<void(const Manifest& saved, std::vector<Pairing>&, ErrorCollector&)> check;
};

// Makes a round in which the first member reads the index for all, so that all see the same
// checkpoint. Of an index with a chunk table, it reads only the directory.
std::string share_index(Rounds& rounds, const Folder& folder);

// What that round returns, as the folder is now.
std::string current_index(const Folder& folder);

class LoadPlan {
 public:
  // Makes the rounds. `index` is what `share_index` returned. The caller must throw `errors` in its
  // next round, before it changes the template.
  LoadPlan(Rounds& rounds, const std::string& index, const Folder& folder, LoadRequest request);
  LoadPlan(const LoadPlan&) = delete;

  ErrorCollector errors;
  std::optional<RecordReader> reader;
  SavedState saved;      // If the index has lists, it has only the chunks that this member reads.
  Manifest whole_state;  // The target, if there is no template.
  CopyPlan copies;

 private:
  Catalog open(const Folder& target);
  void check_number_of_ranks(int64_t savers) const;
  void match_template(Catalog catalog);
  void match_everything(Catalog catalog);
  bool has_lists() const { return table_ && table_->has_lists(); }
  bool must_be_taken(const Path& path) const;
  void look_up_chunks();
  template <class Read>
  auto read_table(const Read& read);
  std::string finish();

  Rounds& rounds_;
  LoadRequest request_;
  RawIndex raw_;
  std::optional<Folder> folder_;
  std::optional<ChunkTable> table_;
  std::optional<ByteRange> index_file_;  // Open only if this member has read from it.
  Rounds::Messages answers_;
  bool is_exact_ = false;
  Manifest* target_ = nullptr;
  Match match_;
};

}  // namespace shardproof::detail
