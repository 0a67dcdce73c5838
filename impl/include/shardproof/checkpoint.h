// Checkpoints in PyTorch's distributed checkpoint (DCP) format. docs/contract.md states each
// promise in full, and docs/checkpoint-format.md what is on disk.
//
// Every rank of the group makes the call, on a folder that all of them see. A failure on one rank
// reaches all as the same Error.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "shardproof/error.h"
#include "shardproof/group.h"
#include "shardproof/state.h"

namespace shardproof {

// How nested containers become DCP's flat keys.
enum class KeyRule {
  current,    // PyTorch 2.4 and later.
  torch_2_3,  // A container without tensors is one item. Every release reads this.
};

struct SaveOptions {
  // If set, replicas may differ, as BatchNorm's buffers do, and this rank's copy is saved. What it
  // does not hold is taken from the first rank that does.
  std::optional<int> replicas_from;
  KeyRule key_rule = KeyRule::current;
  // Patterns for the leaves that differ by rank, such as "rng" or "layers/*/experts". Every rank's
  // own are saved, and a load gives them back to the rank at the same position in its group.
  //
  // A pattern is matched against paths, which are keys joined by "/". `*` stands for any text and
  // `?` for one byte. A match covers all that is below it, except sharded tensors.
  std::vector<std::string> keep_per_rank;
};

// Writes the union of the ranks' dicts, with one copy of replicated data. An interrupted save
// leaves the folder's old checkpoint or the new one.
void save(const State& state, const std::filesystem::path& folder, const Group& group,
          const SaveOptions& options = {});

// A save whose data is being written by a thread of its own. That thread never uses the group.
class AsyncSave {
 public:
  // Unless `wait` was called, abandons the save: the thread stops and removes this rank's file, and
  // the old checkpoint stays. Waits for that for a second at most, and involves no other rank.
  virtual ~AsyncSave();

  // An operation of the group, which every rank calls. The new checkpoint becomes visible during
  // this call and not before, and is durable once it returns. Throws the same Error on all ranks
  // (io, peer_lost, timeout). A later call repeats the outcome, and involves no other rank.
  virtual void wait() = 0;

  // The same, as an operation of another group with the same ranks. Another thread can then wait,
  // while the save's own group is in use. A subject's own kind of save need not override this.
  virtual void wait_on(const Group& /*group*/) { wait(); }
};

// As `save`, but returns once this rank has copied what it is to write into host memory, so that
// `state` is free to change. Refusals are thrown from here, and the folder is not touched on the
// calling thread. The group is free for other operations until `wait`, however late that comes.
[[nodiscard]] std::unique_ptr<AsyncSave> save_async(const State& state,
                                                    const std::filesystem::path& folder,
                                                    const Group& group,
                                                    const SaveOptions& options = {});

struct LoadOptions {
  // If false, only the keys that both sides have are loaded, and the rest is left as it is.
  // Per-rank leaves that another number of ranks saved are then left out, instead of being refused.
  bool strict = true;
  // If true, tensors are converted to the template's dtype instead of being refused.
  bool cast = false;
  // Where meta tensors are materialised, and where `load` puts its tensors.
  at::Device device = at::kCPU;
  // If true, a strict load passes over the checkpoint's top-level keys that no template has. So
  // the model can be loaded without the optimizer, but not one of them in part. It also passes over
  // the per-rank leaves that another number of ranks saved, unless a template has them.
  bool skip_other_keys = false;
};

// Fills `destination`, the template, in place from any saved layout, and replaces its non-tensor
// leaves. For loading, `folder` may also be the path of an index or of one .safetensors file.
void load_into(State& destination, const std::filesystem::path& folder, const Group& group,
               const LoadOptions& options = {});

// Returns the whole checkpoint, unsharded, with this rank's own per-rank leaves. Some ranks may
// call this while others call load_into.
State load(const std::filesystem::path& folder, const Group& group,
           const LoadOptions& options = {});

}  // namespace shardproof
