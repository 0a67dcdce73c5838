#include "explore/random_state.h"

#include <fmt/format.h>

#include "values/text.h"

namespace harness {
namespace {

constexpr int kMaxDepth = 3;

// Writes one random state. The `tree` generators decide its keys, shapes and dtypes, and `style_`
// decides the rest.
//
// Never draw numbers in two arguments of one call. C++ does not fix the order in which arguments
// are evaluated, so the state would depend on the compiler.
class StateWriter {
 public:
  StateWriter(Rng& style, const Topology& topology, bool sharded)
      : style_(style), topology_(topology), sharded_(sharded) {}

  std::string dict(Rng tree, const std::string& path, int depth) {
    std::vector<Key> keys = {"w", "b", "lr", "a.b", "a", "0", "é x", int64_t{0}, int64_t{25}};
    tree.shuffle(keys);
    keys.resize(depth == 0 ? 1 + tree.below(5) : tree.below(4));
    std::vector<std::string> entries;
    std::vector<std::string> pairs;
    bool has_integer = false;
    for (const Key& key : keys) {
      const uint64_t seed = tree.next();
      if (style_.percent(1)) continue;
      const std::string item = node(seed, join_path(path, key), depth + 1);
      entries.push_back(show(key) + " = " + item);
      pairs.push_back("[" + show(key) + ", " + item + "]");
      has_integer = has_integer || std::holds_alternative<int64_t>(key);
    }
    style_.shuffle(has_integer ? pairs : entries);
    return has_integer ? "{ dict = [" + join(pairs, ", ") + "] }" : "{" + join(entries, ", ") + "}";
  }

 private:
  std::string node(uint64_t seed, const std::string& path, int depth) {
    Rng tree(seed);
    const int64_t kind = tree.below(depth < kMaxDepth ? 100 : 75);
    if (kind < 52) return tensor(tree, path);
    if (kind < 58 && !tensors_.empty()) {
      const auto [target, target_seed] = tree.pick(tensors_);
      return style_.percent(80) ? "{ tied = " + quote(target) + " }" : tensor(target_seed, path);
    }
    if (kind < 75) return value();
    if (kind < 86) return dict(tree, path, depth);
    std::vector<std::string> items;
    if (kind < 97) {
      for (int64_t i = 0, count = tree.below(4); i < count; ++i) {
        items.push_back(node(tree.next(), join_path(path, i), depth + 1));
      }
      const std::string list = "[" + join(items, ", ") + "]";
      return kind < 93 ? list : "{ tuple = " + list + " }";
    }
    const auto tieable = tensors_;
    for (size_t member = 0; member < topology_.members.size(); ++member) {
      items.push_back(node(tree.next(), path, depth + 1));
      tensors_ = tieable;
    }
    return "{ per_rank = [" + join(items, ", ") + "] }";
  }

  std::string value() {
    return style_.pick({"true", "0", "-7", "4294967301", "0.003", "-0.0", "nan", "''", "'text é'",
                        "{ none = true }", "{ bytes = '00ff' }", "[]", "[1, [2.5]]",
                        "{ tuple = [0.9, 0.999] }"});
  }

  std::string tensor(Rng tree, const std::string& path) {
    tensors_.emplace_back(path, tree);
    Shape shape(tree.pick({0, 1, 1, 1, 2, 2, 2, 2, 3, 4}));
    for (int64_t& size : shape) size = tree.percent(4) ? 0 : 1 + tree.below(9);
    if (!shape.empty() && shape.size() < 3 && tree.percent(2)) shape[0] = 5000 + tree.below(40000);
    std::string dtype = tree.percent(50) ? "float32" : random_dtype(tree);
    if (style_.percent(1)) shape.push_back(2);
    if (style_.percent(1)) dtype = random_dtype(style_);

    std::string text = "{ tensor = " + show(shape);
    if (dtype != "float32") text += ", dtype = " + quote(dtype);
    text += placement(shape, *find_dtype(dtype));
    if (style_.percent(30)) text += ", memory = " + quote(random_memory(style_));
    if (style_.percent(5)) text += ", within = 4096";
    if (style_.percent(8)) text += ", pending = true";
    if (style_.percent(2)) text += ", device = 'meta'";
    return text + " }";
  }

  std::string placement(const Shape& shape, const DType& dtype) {
    if (!sharded_ || style_.percent(15)) return style_.percent(5) ? ", differs = true" : "";
    if (shape.size() == 1 && style_.percent(25)) return ", layout = 'flat'";
    if (shape.empty() || style_.percent(85)) {
      return ", layout = " +
             quote(random_layout(style_, topology_.mesh, std::ssize(shape), dtype.adds()));
    }
    std::vector<std::string> shards;
    cut(Shape(shape.size(), 0), shape, 0, shards);
    return ", shards = [" + join(shards, ", ") + "]";
  }

  // Splits a box at random, and appends its pieces to `shards`, each on a random member.
  void cut(Shape offset, Shape size, int depth, std::vector<std::string>& shards) {
    const int64_t dim = style_.below(std::ssize(size));
    if (depth == 2 || size[dim] < 2 || style_.percent(20)) {
      shards.push_back(fmt::format("{{ rank = {}, offset = {}, size = {} }}",
                                   style_.pick(topology_.members), show(offset), show(size)));
      return;
    }
    const int64_t length = size[dim];
    size[dim] = 1 + style_.below(length - 1);
    cut(offset, size, depth + 1, shards);
    offset[dim] += size[dim];
    size[dim] = length - size[dim];
    cut(offset, size, depth + 1, shards);
  }

  Rng& style_;
  const Topology& topology_;
  bool sharded_;
  // The tensors that a later leaf may be tied to: the path of each, and the generator that made it.
  std::vector<std::pair<std::string, Rng>> tensors_;
};

}  // namespace

std::string random_state(uint64_t tree_seed, Rng& style, const Topology& topology, bool sharded) {
  return StateWriter(style, topology, sharded).dict(Rng(tree_seed), "", 0);
}

std::string random_layout(Rng& rng, const Shape& mesh, int64_t dims, bool may_sum) {
  std::vector<std::string> words;
  for (size_t m = 0; m < mesh.size(); ++m) {
    const int64_t kind = rng.below(100);
    const int64_t dim = dims == 0 ? 0 : rng.below(dims);
    if (kind < 10 && may_sum) {
      words.emplace_back("partial");
    } else if (kind < 30 || dims == 0) {
      words.emplace_back("replicate");
    } else if (kind < 42) {
      words.push_back(fmt::format("strided({}, {})", dim, 2 + rng.below(2)));
    } else {
      words.push_back(fmt::format("shard({})", kind < 50 ? dim - dims : dim));
    }
  }
  return join(words, ", ");
}

std::string random_dtype(Rng& rng) {
  return rng.pick(dtype_names());
}

std::string random_memory(Rng& rng) {
  return rng.pick({"contiguous", "transposed", "channels_last", "sliced"});
}

}  // namespace harness
