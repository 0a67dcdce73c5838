// Writes pickles of protocol 2, which PyTorch's restricted unpickler and every Python accept.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/little_endian.h"
#include "formats/pickle/opcodes.h"
#include "shardproof/layout.h"

namespace shardproof::detail {

// A pickle is a program for a stack machine. Unless it says otherwise, each method writes the
// opcodes that push one value on that stack.
class PickleWriter {
 public:
  PickleWriter();

  // Writes a single opcode, whatever its effect.
  void op(Opcode opcode) { bytes_.number(static_cast<uint8_t>(opcode), 1); }

  void none() { op(Opcode::none); }
  void boolean(bool value) { op(value ? Opcode::newtrue : Opcode::newfalse); }
  void integer(int64_t value);
  void big_integer(std::string_view digits);  // Little-endian, in two's complement.
  void real(double value);
  void text(std::string_view utf8);
  void bytes(std::string_view value);
  void integers(const Shape& values);  // Pushes a tuple.
  void global(std::string_view module, std::string_view name);

  // In these three, `push` is a function that pushes the elements, or a dict's keys and values
  // alternately.
  template <class Push>
  void tuple(const Push& push) {
    marked(push, Opcode::tuple);
  }
  template <class Push>
  void list(const Push& push) {
    op(Opcode::empty_list);
    marked(push, Opcode::appends);
  }
  template <class Push>
  void dict(const Push& push) {
    op(Opcode::empty_dict);
    marked(push, Opcode::setitems);
  }

  // Pushes the result of calling a global on the arguments that `push` pushes.
  template <class Push>
  void call(std::string_view module, std::string_view name, const Push& push) {
    global(module, name);
    tuple(push);
    op(Opcode::reduce);
  }

  // Pushes a value that occurs many times. The first call with an empty `slot` runs `push`, which
  // must push one value, and memoizes it. Later calls with that slot push it from the memo.
  using Slot = std::optional<size_t>;
  template <class Push>
  void shared(Slot& slot, const Push& push) {
    if (slot) return memo_get(*slot);
    push();
    slot = memo_put();
  }

  // `memo_put` stores the top value in the memo, pushes nothing, and returns the value's slot.
  // `memo_get` pushes the value in a slot.
  size_t memo_put();
  void memo_get(size_t slot);

  // Hands over the bytes written since the last call, for a pickle that is too large to keep.
  std::string take() { return bytes_.take(); }
  size_t size() const { return bytes_.size(); }  // Of what `take` would return.

  // Ends the pickle. Throws Error (unsupported) if it is too large to be read back.
  std::string finish();

 private:
  template <class Push>
  void marked(const Push& push, Opcode closing) {
    op(Opcode::mark);
    push();
    op(closing);
  }

  void memo_op(Opcode short_form, Opcode long_form, size_t slot);

  ByteSink bytes_;
  size_t memo_size_ = 0;
};

}  // namespace shardproof::detail
