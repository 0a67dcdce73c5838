#include "checkpoint_tools/checkpoint.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "checkpoint_tools/side_files.h"
#include "formats/pickle/python_text.h"
#include "formats/safetensors/weight_map.h"
#include "values/errors.h"
#include "values/text.h"

namespace harness {
namespace {

using shardproof::Error;
using shardproof::ErrorKind;

std::vector<Leaf> with_unique_keys(std::vector<Leaf> leaves) {
  std::unordered_map<std::string, int> uses;
  for (Leaf& leaf : leaves) {
    for (int use = ++uses[leaf.key]; use > 1; use = ++uses[leaf.key]) {
      leaf.key += " (again " + std::to_string(use) + ")";
    }
  }
  return leaves;
}

// An adapter or a model that was saved under ZeRO 3 or FSDP, without being gathered first, is a
// sound file with nothing in it.
void check_holds_tensors(Checkpoint& checkpoint, const Part& part) {
  if (part.weights.empty() && part.kind != Part::Kind::safetensors) return;
  const std::vector<Leaf> items = checkpoint.items();
  const auto has_data = [](const Leaf& leaf) { return leaf.error || leaf.bytes() > 0; };
  if (part.weights.empty() ? !items.empty() : std::ranges::any_of(items, has_data)) return;
  impl::throw_corrupt((part.folder / part.name.substr(part.directory.size())).string() +
                      (items.empty() ? ": it holds no tensor" : ": none of its tensors has data") +
                      "; were sharded parameters saved without being gathered?");
}

}  // namespace

Leaf Leaf::from(const impl::FlatLeaf& flat, std::shared_ptr<impl::OwnedPickle> pickle) {
  if (flat.tensor) {
    return {.key = flat.key, .dtype = flat.tensor->dtype, .whole = impl::whole(flat.tensor->size)};
  }
  return {.key = flat.key,
          .pickle = std::move(pickle),
          .value = flat.value,
          .same_as = flat.same_as.value_or("")};
}

double Leaf::bytes() const {
  return dtype && !error ? static_cast<double>(impl::volume(shape()) * dtype->size) : 0;
}

RowMajorReader Leaf::read(std::string& window) const {
  std::vector<const shardproof::Box*> boxes;
  if (item) {
    for (const impl::Chunk& chunk : item->chunks) boxes.push_back(&chunk.box);
  } else if (bytes() > 0) {
    boxes.push_back(&whole);
  }
  return {dtype, shape(), boxes, open, window};
}

std::string Leaf::type() const {
  return value ? impl::python_type(*value) : "reference";
}

std::string Leaf::text() const {
  if (!value) return "the object at '" + same_as + "'";
  return impl::with_context("'" + key + "'",
                            [&] { return impl::python_text(pickle->pickle, *value); });
}

std::vector<Leaf> Checkpoint::leaves() {
  return with_unique_keys(list(true));
}

std::vector<Leaf> Checkpoint::items() {
  return with_unique_keys(list(false));
}

std::unique_ptr<Checkpoint> open_checkpoint(const Part& part) {
  try {
    std::unique_ptr<Checkpoint> checkpoint = part.kind == Part::Kind::torch
                                                 ? open_torch_checkpoint(part)
                                                 : open_indexed_checkpoint(part);
    check_holds_tensors(*checkpoint, part);
    return checkpoint;
  } catch (const Error& error) {
    if (!part.is_only || error.kind() == ErrorKind::corrupt || error.kind() == ErrorKind::io) throw;
    throw UsageError(one_line(error.what()));
  }
}

std::map<std::string, std::string> read_weight_map(const std::filesystem::path& file) {
  read_json(file, [](auto, auto) {});  // It limits the size, and says better what is malformed.
  const impl::ByteRange bytes = open_stored(file).loaded();
  return impl::with_context(file.string(), [&] { return impl::parse_weight_map(bytes.view()); });
}

void add_side_effects(std::vector<Leaf>& leaves, const impl::Pickle& pickle, const std::string& key,
                      const std::string& name) {
  if (!pickle.has_side_effects()) return;
  leaves.push_back(
      {key, Error(ErrorKind::unsupported,
                  name + ": it holds an object whose state is set by a separate call")});
}

}  // namespace harness
