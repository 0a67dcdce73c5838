#include "formats/pickle/pickle_reader.h"

#include <algorithm>
#include <array>
#include <bit>
#include <new>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "base/little_endian.h"
#include "formats/pickle/opcodes.h"

namespace shardproof::detail {

// Pickle's stack machine.
class Unpickler {
 public:
  Unpickler(std::string_view bytes, std::pmr::memory_resource& arena)
      : in_(bytes), size_(bytes.size()), arena_(arena), none_(make(Type::none)) {}

  // Everything is inlined into this function, so that the cursor and the stack stay in registers.
  [[gnu::flatten]] const PyValue* run() {
    if (static_cast<Opcode>(in_.number(1)) != Opcode::proto) throw_corrupt("it is not a pickle");
    in_.take(1);
    while (true) {
      const auto opcode = static_cast<Opcode>(in_.number(1));
      if (opcode == Opcode::stop) return pop();
      if (!run_scalar(opcode) && !run_container(opcode) && !run_object(opcode) &&
          !run_bookkeeping(opcode)) {
        throw_corrupt("the pickle has the unknown opcode " +
                      std::to_string(static_cast<int>(opcode)) + " at byte " +
                      std::to_string(consumed() - 1));
      }
    }
  }

  size_t consumed() const { return size_ - in_.rest().size(); }
  bool has_side_effects() const { return has_side_effects_; }
  std::vector<const PyValue*> take_references() { return std::move(references_); }

 private:
  using Type = PyValue::Type;

  // Each of the next four functions runs one family of opcodes, and returns false for any other.
  // Their helpers return true so that a case fits on one line.
  bool run_scalar(Opcode opcode) {
    switch (opcode) {
      case Opcode::none:
        return push(none_);
      case Opcode::newtrue:
      case Opcode::newfalse:
        return push_integer(opcode == Opcode::newtrue, Type::boolean);
      case Opcode::binint1:
        return push_small_integer(in_.number(1));
      case Opcode::binint2:
        return push_integer(static_cast<int64_t>(in_.number(2)));
      case Opcode::binint:
        return push_integer(static_cast<int32_t>(in_.number(4)));
      case Opcode::long1:
        return push_long(counted(1));
      case Opcode::long4:
        return push_long(counted(4));
      case Opcode::binfloat:
        push(make(Type::real));
        top()->real_ = std::bit_cast<double>(__builtin_bswap64(in_.number(8)));
        return true;
      case Opcode::short_binstring:
      case Opcode::short_binunicode:
        return push_chars(Type::text, counted(1));
      case Opcode::binstring:
      case Opcode::binunicode:
        return push_chars(Type::text, counted(4));
      case Opcode::binunicode8:
        return push_chars(Type::text, counted(8));
      case Opcode::short_binbytes:
        return push_chars(Type::bytes, counted(1));
      case Opcode::binbytes:
        return push_chars(Type::bytes, counted(4));
      case Opcode::binbytes8:
        return push_chars(Type::bytes, counted(8));
      case Opcode::bytearray8:
        return push_chars(Type::bytearray, counted(8));
      default:
        return false;
    }
  }

  bool run_container(Opcode opcode) {
    switch (opcode) {
      case Opcode::empty_tuple:
        return wrap(Type::tuple, 0);
      case Opcode::tuple1:
        return wrap(Type::tuple, 1);
      case Opcode::tuple2:
        return wrap(Type::tuple, 2);
      case Opcode::tuple3:
        return wrap(Type::tuple, 3);
      case Opcode::tuple:
        return wrap(Type::tuple, pop_mark());
      case Opcode::empty_list:
        return wrap(Type::list, 0);
      case Opcode::empty_dict:
        return wrap(Type::dict, 0);
      case Opcode::empty_set:
        return wrap(Type::set, 0);
      case Opcode::frozenset:
        return wrap(Type::frozenset, pop_mark());
      case Opcode::append:
        return extend(Type::list, 1);
      case Opcode::appends:
        return extend(Type::list, pop_mark());
      case Opcode::setitem:
        return extend(Type::dict, 2);
      case Opcode::setitems:
        return extend(Type::dict, pop_mark());
      case Opcode::additems:
        return extend(Type::set, pop_mark());
      default:
        return false;
    }
  }

  bool run_object(Opcode opcode) {
    switch (opcode) {
      case Opcode::global:
        push_chars(Type::text, line());
        push_chars(Type::text, line());
        return wrap(Type::global, 2);
      case Opcode::stack_global:
        return wrap(Type::global, 2);
      case Opcode::reduce:
      case Opcode::newobj:
        push(none_);
        [[fallthrough]];
      case Opcode::newobj_ex:
        push(none_);
        wrap(Type::object, PyValue::kObjectHead);
        top()->made_by_ = opcode;
        return true;
      case Opcode::build: {
        const PyValue* state = pop();
        top()->expect(Type::object, "an object");
        top()->items_[PyValue::kState] = state;
        return true;
      }
      case Opcode::binpersid:
        wrap(Type::persistent, 1);
        references_.push_back(top());
        return true;
      default:
        return false;
    }
  }

  bool run_bookkeeping(Opcode opcode) {
    switch (opcode) {
      case Opcode::frame:
        in_.take(8);
        return true;
      case Opcode::mark:
        marks_.push_back(stack_.size());
        return true;
      case Opcode::pop:
        note_discarded(*pop());
        return true;
      case Opcode::pop_mark:
        stack_.resize(stack_.size() - pop_mark());
        return true;
      case Opcode::memoize:
        return memo_put(memo_.size());
      case Opcode::binput:
        return memo_put(in_.number(1));
      case Opcode::long_binput:
        return memo_put(in_.number(4));
      case Opcode::binget:
        return memo_get(in_.number(1));
      case Opcode::long_binget:
        return memo_get(in_.number(4));
      default:
        return false;
    }
  }

  // A discarded object usually means a call that is made for its side effect. The exception is an
  // object in a cycle: if pickling its parts has made it already, Python pops it and gets the first
  // copy from the memo.
  void note_discarded(const PyValue& value) {
    if (value.type_ != Type::object) return;
    ByteCursor ahead = in_;
    const auto next = static_cast<Opcode>(ahead.number(1));
    const bool is_memo_get = next == Opcode::binget || next == Opcode::long_binget;
    const uint64_t slot = is_memo_get ? ahead.number(next == Opcode::binget ? 1 : 4) : memo_.size();
    has_side_effects_ |= slot >= memo_.size() || !memo_[slot] ||
                         !memo_[slot]->is_object(value.module(), value.name());
  }

  std::string_view counted(int width) { return in_.take(in_.number(width)); }

  std::string_view line() {
    const std::string_view text = in_.take(in_.rest().find('\n'));
    in_.take(1);
    return text;
  }

  // Cuts memory from larger blocks, since each call to the arena is virtual. `bytes` must be a
  // multiple of the word size, which keeps the results aligned.
  [[gnu::always_inline]] void* allocate(size_t bytes) {
    constexpr size_t kLargestBlock = 64 << 10;
    if (bytes > room_) {
      room_ = std::max(bytes, std::min(8 * size_, kLargestBlock));
      free_ = static_cast<std::byte*>(arena_.allocate(room_, alignof(PyValue)));
    }
    room_ -= bytes;
    return std::exchange(free_, free_ + bytes);
  }

  [[gnu::always_inline]] PyValue* make(Type type) {
    auto* value = new (allocate(sizeof(PyValue))) PyValue;
    value->type_ = type;
    return value;
  }

  bool push(PyValue* value) {
    stack_.push_back(value);
    return true;
  }

  bool push_integer(int64_t integer, Type type = Type::integer) {
    PyValue* value = make(type);
    value->integer_ = integer;
    return push(value);
  }

  // Most of an index's values are small integers, so each is made only once.
  bool push_small_integer(uint64_t integer) {
    PyValue*& value = small_integers_[integer];
    if (value != nullptr) return push(value);
    push_integer(static_cast<int64_t>(integer));
    value = stack_.back();
    return true;
  }

  bool push_long(std::string_view digits) {
    if (digits.size() > sizeof(int64_t)) return push_chars(Type::big_integer, digits);
    int64_t integer = !digits.empty() && (digits.back() & 0x80) ? -1 : 0;
    digits.copy(reinterpret_cast<char*>(&integer), digits.size());
    return push_integer(integer);
  }

  bool push_chars(Type type, std::string_view chars) {
    PyValue* value = make(type);
    value->chars_ = chars.data();
    value->size_ = static_cast<uint32_t>(chars.size());
    return push(value);
  }

  void require(size_t count) const {
    if (stack_.size() - (marks_.empty() ? 0 : marks_.back()) < count) run_out();
  }

  [[noreturn, gnu::noinline]] void run_out() const {
    throw_corrupt("the pickle's stack runs out at byte " + std::to_string(consumed()));
  }

  PyValue* top() const {
    require(1);
    return stack_.back();
  }

  PyValue* pop() {
    PyValue* value = top();
    stack_.pop_back();
    return value;
  }

  // Returns how many values lie above the mark.
  size_t pop_mark() {
    if (marks_.empty()) throw_corrupt("the pickle lacks a mark");
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  void move_top_into(PyValue& container, size_t count) {
    if (count == 0) return;
    const size_t size = container.size_ + count;
    if (size > container.capacity_) {
      const size_t capacity = std::max(size, size_t{2} * container.capacity_);
      auto* items = static_cast<const PyValue**>(allocate(capacity * sizeof(void*)));
      std::copy_n(container.items_, container.size_, items);
      container.items_ = items;
      container.capacity_ = static_cast<uint32_t>(capacity);
    }
    std::copy_n(stack_.data() + stack_.size() - count, count, container.items_ + container.size_);
    container.size_ = static_cast<uint32_t>(size);
    stack_.resize(stack_.size() - count);
  }

  // Replaces the top values by a new one that holds them.
  bool wrap(Type type, size_t count) {
    require(count);
    PyValue* container = make(type);
    container->items_ = nullptr;
    move_top_into(*container, count);
    return push(container);
  }

  // Moves the top values into the one below them.
  bool extend(Type type, size_t count) {
    require(count + 1);
    PyValue& container = *stack_[stack_.size() - count - 1];
    if (container.type_ != Type::object || type == Type::set) {
      container.expect(type, "a container");
    } else if (container.size_ > PyValue::kObjectHead && container.filled_as_ != type) {
      throw_corrupt("the pickle fills an object both as a list and as a dict");
    }
    container.filled_as_ = type;
    move_top_into(container, count);
    return true;
  }

  bool memo_put(uint64_t slot) {
    if (slot >= size_) throw_corrupt("the pickle's memo is larger than the pickle");
    if (slot >= memo_.size()) memo_.resize(slot + 1);
    memo_[slot] = top();
    return true;
  }

  bool memo_get(uint64_t slot) {
    if (slot >= memo_.size() || !memo_[slot]) throw_corrupt("the pickle recalls an unknown value");
    return push(memo_[slot]);
  }

  ByteCursor in_;
  size_t size_;
  std::pmr::memory_resource& arena_;
  std::byte* free_ = nullptr;
  size_t room_ = 0;
  PyValue* none_;
  std::array<PyValue*, 256> small_integers_{};
  std::vector<PyValue*> stack_;
  std::vector<size_t> marks_;
  std::vector<PyValue*> memo_;
  std::vector<const PyValue*> references_;
  bool has_side_effects_ = false;
};

Pickle::Pickle(std::string_view bytes) {
  if (std::ssize(bytes) > kMaxPickleBytes) throw_corrupt("the pickle is larger than 1 GiB");
  Unpickler unpickler(bytes, arena_);
  root_ = unpickler.run();
  references_ = unpickler.take_references();
  size_ = unpickler.consumed();
  has_side_effects_ = unpickler.has_side_effects();
  budget_ = (int64_t{16} << 20) + 128 * static_cast<int64_t>(size_);
}

void Pickle::charge(int64_t bytes) {
  budget_ -= bytes;
  if (budget_ < 0) throw_corrupt("the pickle expands out of all proportion to its size");
}

}  // namespace shardproof::detail
