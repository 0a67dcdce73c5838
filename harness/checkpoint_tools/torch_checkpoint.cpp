// A Checkpoint that torch.save wrote: one file, or the shards of pytorch_model.bin.
#include <fmt/format.h>

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "checkpoint/raw_index.h"
#include "checkpoint/torch_file.h"
#include "checkpoint_tools/checkpoint.h"

namespace harness {
namespace {

class TorchCheckpoint final : public Checkpoint {
 public:
  explicit TorchCheckpoint(const Part& part) {
    std::map<std::string, std::string> unseen;
    if (!part.index.empty()) {
      unseen = read_weight_map(part.folder / part.index);
    } else if (!part.weights.empty() && !part.stands_alone) {
      impl::check_numbering(part.stored_in(), {part.files.begin(), part.files.end()});
    }
    for (const std::string& name : part.files) {
      const std::filesystem::path path = part.folder / name;
      for (const impl::FlatLeaf& leaf : files_.emplace_back(path, open_stored(path)).leaves()) {
        const auto mapped = unseen.find(leaf.key);
        if (mapped != unseen.end() && mapped->second == name) unseen.erase(mapped);
      }
    }
    if (unseen.empty()) return;
    const auto& [key, file] = *unseen.begin();
    impl::throw_corrupt(fmt::format("{} lacks '{}', which {} puts there",
                                    (part.folder / file).string(), key, part.index));
  }

  std::string layout() const override {
    constexpr const char* kNames[] = {"torch", "torchscript", "torch-legacy", "pickle"};
    return kNames[files_.empty() ? 0 : static_cast<int>(files_[0].format())];
  }

  size_t file_count() const override { return files_.size(); }

  Verified verify(Problems& problems, Progress& progress) override {
    Verified verified;
    const auto on_read = [&](int64_t bytes) { progress.advance(bytes); };
    for (impl::TorchFile& file : files_) {
      verified.items += file.leaves().size();
      const bool is_zip = file.format() <= impl::TorchFormat::torchscript;
      if (!is_zip) {  // Its pickle has been read, and is not among the entries.
        ++verified.records;
        ++verified.unchecked_records;
      }
      for (const std::string& entry : file.entries()) {
        ++verified.records;
        problems.check([&] { verified.unchecked_records += !file.verify(entry, on_read); });
      }
      verified.bytes += static_cast<double>(open_stored(file.name()).size());
    }
    return verified;
  }

 private:
  std::vector<Leaf> list(bool) override {
    std::vector<Leaf> leaves;
    for (impl::TorchFile& file : files_) {
      std::map<std::pair<std::string_view, int64_t>, const impl::FlatLeaf*> first_at;
      for (const impl::FlatLeaf& flat : file.leaves()) {
        Leaf& leaf = leaves.emplace_back(Leaf::from(flat, file.pickle()));
        if (!flat.tensor) continue;
        leaf.open = [&file, &flat](int) { return file.open(flat); };
        const impl::StoredTensor& tensor = *flat.tensor;
        const impl::FlatLeaf& first =
            *first_at.try_emplace({tensor.storage, tensor.offset}, &flat).first->second;
        if (&first != &flat && first.tensor->size == tensor.size &&
            first.tensor->stride == tensor.stride) {
          leaf.tied_to = first.key;
        }
      }
      add_side_effects(leaves, file.pickle()->pickle, "", file.name());
    }
    return leaves;
  }

  std::deque<impl::TorchFile> files_;
};

}  // namespace

std::unique_ptr<Checkpoint> open_torch_checkpoint(const Part& part) {
  return std::make_unique<TorchCheckpoint>(part);
}

}  // namespace harness
