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

// Each method but `op` pushes one value on the unpickler's stack.
class PickleWriter {
 public:
  PickleWriter();

  void op(Opcode opcode) { bytes_.number(static_cast<uint8_t>(opcode), 1); }

  void none() { op(Opcode::none); }
  void boolean(bool value) { op(value ? Opcode::newtrue : Opcode::newfalse); }
  void integer(int64_t value);
  void big_integer(std::string_view digits);  // Little-endian, in two's complement.
  void real(double value);
  void text(std::string_view utf8);
  void bytes(std::string_view value);
  void integers(const Shape& values);  // A tuple.
  void global(std::string_view module, std::string_view name);

  // `push` pushes the elements, or the keys and values in turn.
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

  // The result of calling a global on the arguments that `push` pushes.
  template <class Push>
  void call(std::string_view module, std::string_view name, const Push& push) {
    global(module, name);
    tuple(push);
    op(Opcode::reduce);
  }

  // Runs `push`, which pushes one value, only the first time for each slot; later, that same value
  // is pushed again.
  using Slot = std::optional<size_t>;
  template <class Push>
  void shared(Slot& slot, const Push& push) {
    if (slot) return recall(*slot);
    push();
    slot = remember();
  }

  // `remember` pushes nothing. It returns a slot from which `recall` pushes the top value again.
  size_t remember();
  void recall(size_t slot);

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
  size_t remembered_ = 0;
};

}  // namespace shardproof::detail
