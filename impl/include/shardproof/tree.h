// An ordered tree of Python-like values. state.h fills in the tensor types. Free of LibTorch.
#pragma once

#include <concepts>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace shardproof {

struct None {
  bool operator==(const None&) const = default;
};

struct Bytes {
  std::string data;

  bool operator==(const Bytes&) const = default;
};

// A Python object that a tree has no type for, such as a NumPy array, a set or an integer beyond
// 64 bits. Loads make these, every operation carries them unchanged, and saves write them back.
// Nothing that one names is ever imported or called.
struct Opaque {
  std::string type;    // As Python names its class, where the pickle tells: "numpy.ndarray".
  std::string pickle;  // A whole pickle of the object.
  // The data of any tensors inside. The pickle names each by its position, as torch.save does.
  std::vector<std::string> storages;

  bool operator==(const Opaque&) const = default;
};

// A dict key. The integer 25 and the string "25" are different keys.
using Key = std::variant<int64_t, std::string>;

// A value type: copying a tree copies its containers and shares its tensors' memory.
template <class... Tensors>
class Tree {
 public:
  struct List : std::vector<Tree> {
    using std::vector<Tree>::vector;
  };
  struct Tuple : std::vector<Tree> {
    using std::vector<Tree>::vector;
  };
  // Entries in insertion order. Keys must be distinct.
  struct Dict : std::vector<std::pair<Key, Tree>> {
    using std::vector<std::pair<Key, Tree>>::vector;
  };
  using Value = std::variant<None, bool, int64_t, double, std::string, Bytes, Opaque, List, Tuple,
                             Dict, Tensors...>;

  Tree() = default;
  template <class T>
    requires(!std::same_as<std::remove_cvref_t<T>, Tree>)
  Tree(T&& value) : value_(std::forward<T>(value)) {}

  Value& value() { return value_; }
  const Value& value() const { return value_; }

  // The value if it is a T, or null.
  template <class T>
  T* get_if() {
    return std::get_if<T>(&value_);
  }
  template <class T>
  const T* get_if() const {
    return std::get_if<T>(&value_);
  }

  // Throws std::bad_variant_access if the value is not a T.
  template <class T>
  T& as() {
    return std::get<T>(value_);
  }
  template <class T>
  const T& as() const {
    return std::get<T>(value_);
  }

  // A dict's entry, or a list's or tuple's item at an integer. Takes linear time in a dict.
  // Throws std::out_of_range if there is none.
  const Tree& at(const Key& key) const {
    const auto* position = std::get_if<int64_t>(&key);
    if (const auto* list = get_if<List>(); list && position) return list->at(*position);
    if (const auto* tuple = get_if<Tuple>(); tuple && position) return tuple->at(*position);
    if (const auto* dict = get_if<Dict>()) {
      for (const auto& entry : *dict) {
        if (entry.first == key) return entry.second;
      }
    }
    throw std::out_of_range("the state has no key " +
                            (position ? std::to_string(*position) : std::get<std::string>(key)));
  }
  Tree& at(const Key& key) { return const_cast<Tree&>(std::as_const(*this).at(key)); }

 private:
  Value value_;
};

}  // namespace shardproof
