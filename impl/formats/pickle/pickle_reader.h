// Parses a Python pickle into inert values. Nothing that a pickle names is looked up or called.
#pragma once

#include <cstdint>
#include <memory_resource>
#include <span>
#include <string>
#include <string_view>

#include "formats/pickle/opcodes.h"
#include "shardproof/layout.h"

namespace shardproof::detail {

// An accessor that does not suit the value throws Error (corrupt). Values may be shared, and may
// form cycles.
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
    bytearray,  // From here on, values have an identity.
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
  std::string_view digits() const;  // Of a big integer: little-endian, in two's complement.
  double real() const;
  std::string_view text() const;
  std::string_view bytes() const;

  // Of a tuple or a list, or the tuple that identifies a persistent value.
  Items items() const;

  // Keys and values in turn: of a dict, or those that were set on an object.
  Items entries() const;

  // Of a global, or of the global that makes an object. Empty for anything else.
  std::string_view module() const;
  std::string_view name() const;
  bool is_object(std::string_view module, std::string_view name) const;

  Items arguments() const;
  const PyValue& state() const;  // None if the object got none.

  // The value under a string key of a dict, or of an object's state. Null if it is absent or None.
  const PyValue* find(std::string_view key) const;
  const PyValue& at(std::string_view key) const;

  // Of a tuple or list of integers, or a torch.Size.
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
  Opcode made_by_ = Opcode::reduce;  // Of an object,
  Type filled_as_ = Type::none;      // and whether its other items went in as a list's or a dict's.
  uint32_t size_ = 0;                // Of `chars_` or `items_`.
  uint32_t capacity_ = 0;
  union {
    int64_t integer_ = 0;
    double real_;
    const char* chars_;
    const PyValue** items_;
  };
};

// Time and memory are linear in the size of the bytes, which must outlive the pickle.
class Pickle {
 public:
  // Throws Error (corrupt).
  explicit Pickle(std::string_view bytes);

  const PyValue& root() const { return *root_; }

  // How many of the bytes it takes up; any others follow its end.
  size_t size() const { return size_; }

  // Whether it makes a call only for its effect, which no value then shows.
  bool has_side_effects() const { return has_side_effects_; }

  // Whoever expands shared values charges the bytes that this takes. Throws Error (corrupt) once
  // the total is out of all proportion to the pickle.
  void charge(int64_t bytes);

 private:
  std::pmr::monotonic_buffer_resource arena_;
  const PyValue* root_ = nullptr;
  size_t size_ = 0;
  int64_t allowance_ = 0;
  bool has_side_effects_ = false;
};

}  // namespace shardproof::detail
