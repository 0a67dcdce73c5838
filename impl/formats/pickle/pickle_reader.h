// Parses a Python pickle into a graph of plain values. Nothing that the pickle names is imported or
// called, so untrusted input is safe to parse.
#pragma once

#include <cstdint>
#include <memory_resource>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/pickle/opcodes.h"
#include "shardproof/layout.h"

namespace shardproof::detail {

// One value of a parsed pickle, which owns it. Values may be shared, and may form cycles. Calling
// an accessor that does not suit the value's type throws Error (corrupt).
class PyValue {
 public:
  enum class Type : uint8_t {
    none,
    boolean,
    integer,
    big_integer,  // Beyond 64 bits.
    real,
    text,
    bytes,
    // This type and those below are mutable or hold other values, so their identity matters.
    bytearray,
    tuple,
    list,
    dict,
    set,
    frozenset,
    global,      // A name in a module.
    object,      // What calling or instantiating a global would give.
    persistent,  // A reference to something outside the pickle.
  };
  using Items = std::span<const PyValue* const>;

  Type type() const { return type_; }

  bool boolean() const;
  int64_t integer() const;
  // Returns a big integer's bytes: little-endian, in two's complement.
  std::string_view digits() const;
  double real() const;
  std::string_view text() const;
  std::string_view bytes() const;  // Of a bytearray too.

  // Returns the items of a tuple or a list, or of the tuple that identifies a persistent value.
  Items items() const;

  // Returns the members of a set or frozenset, or the items that were appended to an object.
  Items members() const;

  // Returns keys and values alternately: those of a dict, or those that were set on an object.
  Items entries() const;

  // These name a global, or the global that is called to make an object. They are empty for any
  // other value.
  std::string_view module() const;
  std::string_view name() const;
  bool is_object(std::string_view module, std::string_view name) const;

  // The parts of the call that makes an object. `keywords` is a dict, or None.
  const PyValue& callable() const;
  Items arguments() const;
  const PyValue& keywords() const;
  const PyValue& state() const;  // What an object's __setstate__ would get, or None.

  // Look up a string key in a dict, or in an object's state. If the value is absent or None, `find`
  // returns null and `at` throws.
  const PyValue* find(std::string_view key) const;
  const PyValue& at(std::string_view key) const;

  // Reads a tuple or list of integers, or a torch.Size.
  Shape shape() const;

 private:
  friend class Repickler;
  friend class Unpickler;

  // An object's items begin with its callable, its arguments, its keywords and its state.
  static constexpr uint32_t kObjectHead = 4;
  static constexpr uint32_t kKeywords = 2;
  static constexpr uint32_t kState = 3;

  void expect(Type type, const char* what) const {
    if (type_ != type) throw_lacking(what);
  }
  [[noreturn, gnu::noinline]] static void throw_lacking(const char* what);
  const PyValue* global() const;

  Type type_ = Type::none;
  Opcode made_by_ = Opcode::reduce;  // The opcode that made an object.
  // Whether an object's further items were added as to a list or as to a dict.
  Type filled_as_ = Type::none;
  uint32_t size_ = 0;  // The length of `chars_` or `items_`.
  uint32_t capacity_ = 0;
  union {
    int64_t integer_ = 0;
    double real_;
    const char* chars_;
    const PyValue** items_;
  };
};

// A parsed pickle. Parsing takes time and memory linear in the input. Strings are not copied, so
// the input must outlive this object.
class Pickle {
 public:
  // Throws Error (corrupt).
  explicit Pickle(std::string_view bytes);

  const PyValue& root() const { return *root_; }

  // How many bytes of the input the pickle takes up. Any others follow its end.
  size_t size() const { return size_; }

  // Whether the pickle makes a call and discards the result, as it does to set an object's state
  // through a separate function. The values do not show what such a call would do.
  bool has_side_effects() const { return has_side_effects_; }

  // Every persistent value, such as the storages of the tensors.
  PyValue::Items references() const { return references_; }

  // A small pickle can refer to the same value so often that expanding it would exhaust memory. So
  // code that copies values out must charge the bytes that it uses to this budget. Throws Error
  // (corrupt) once the total is out of all proportion to the pickle's size.
  void charge(int64_t bytes);

 private:
  std::pmr::monotonic_buffer_resource arena_;
  const PyValue* root_ = nullptr;
  std::vector<const PyValue*> references_;
  size_t size_ = 0;
  int64_t budget_ = 0;
  bool has_side_effects_ = false;
};

// A parsed pickle together with its input.
struct OwnedPickle {
  explicit OwnedPickle(std::string input) : bytes(std::move(input)), pickle(bytes) {}

  const std::string bytes;
  Pickle pickle;
};

}  // namespace shardproof::detail
