// Lists a checkpoint's tensors for `shapes_from`.
#include <memory>
#include <string>
#include <vector>

#include "checkpoint_tools/checkpoint.h"
#include "checkpoint_tools/survey.h"
#include "checkpoint_tools/tools.h"
#include "values/errors.h"
#include "values/text.h"

namespace harness {
namespace {

TensorListing listing_of(const std::string& key, impl::Dtype dtype,
                         const shardproof::Shape& shape) {
  return {key, std::string(dtype->name), {shape.begin(), shape.end()}};
}

std::vector<TensorListing> tensors_in(const Part& part) {
  const std::unique_ptr<Checkpoint> checkpoint = open_checkpoint(part);
  std::vector<TensorListing> tensors;
  for (const Leaf& leaf : checkpoint->items()) {
    // Shapes need no data, so an index will do without its data files.
    if (leaf.error && !leaf.is_lost) throw shardproof::Error(*leaf.error);
    if (leaf.dtype) tensors.push_back(listing_of(leaf.key, leaf.dtype, leaf.shape()));
    if (leaf.value && leaf.value->is_object("torch._utils", "_rebuild_meta_tensor_no_storage") &&
        leaf.value->arguments().size() > 1) {
      const impl::PyValue::Items arguments = leaf.value->arguments();
      tensors.push_back(
          listing_of(leaf.key, impl::read_dtype(*arguments[0]), arguments[1]->shape()));
    }
  }
  return tensors;
}

}  // namespace

std::vector<TensorListing> list_tensors(const std::filesystem::path& path) {
  const std::vector<Part> parts = survey(path);
  std::vector<TensorListing> tensors;
  if (const Part* main = main_checkpoint(parts)) {
    if (const auto error = error_of([&] { tensors = tensors_in(*main); })) {
      throw UsageError(one_line(error->what()));
    }
    return tensors;
  }
  for (const Part& part : parts) {
    if (part.kind == Part::Kind::damaged) throw UsageError(one_line(part.detail));
  }
  throw UsageError(several_checkpoints(path, parts));
}

}  // namespace harness
