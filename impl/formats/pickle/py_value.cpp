// The accessors of PyValue.
#include <string>
#include <string_view>

#include "base/errors.h"
#include "formats/pickle/pickle_reader.h"
#include "layout/box.h"

namespace shardproof::detail {

void PyValue::throw_lacking(const char* what) {
  throw_corrupt(std::string("the pickle lacks ") + what + " where one belongs");
}

bool PyValue::boolean() const {
  expect(Type::boolean, "a bool");
  return integer_ != 0;
}

int64_t PyValue::integer() const {
  expect(Type::integer, "an integer");
  return integer_;
}

std::string_view PyValue::digits() const {
  expect(Type::big_integer, "a large integer");
  return {chars_, size_};
}

double PyValue::real() const {
  expect(Type::real, "a float");
  return real_;
}

std::string_view PyValue::text() const {
  expect(Type::text, "a string");
  return {chars_, size_};
}

std::string_view PyValue::bytes() const {
  if (type_ != Type::bytearray) expect(Type::bytes, "a bytes value");
  return {chars_, size_};
}

PyValue::Items PyValue::items() const {
  const PyValue& sequence = type_ == Type::persistent ? *items_[0] : *this;
  if (sequence.type_ != Type::list) sequence.expect(Type::tuple, "a tuple or list");
  return {sequence.items_, sequence.size_};
}

PyValue::Items PyValue::members() const {
  if (type_ == Type::set || type_ == Type::frozenset) return {items_, size_};
  expect(Type::object, "a set");
  return filled_as_ == Type::list ? Items(items_, size_).subspan(kObjectHead) : Items();
}

PyValue::Items PyValue::entries() const {
  if (type_ != Type::object || filled_as_ == Type::list) expect(Type::dict, "a dict");
  const Items all = Items(items_, size_).subspan(type_ == Type::object ? kObjectHead : 0);
  if (all.size() % 2 != 0) throw_corrupt("the pickle has a key without a value");
  return all;
}

const PyValue* PyValue::global() const {
  const PyValue* value = type_ == Type::object ? items_[0] : this;
  return value->type_ == Type::global ? value : nullptr;
}

std::string_view PyValue::module() const {
  return global() ? global()->items_[0]->text() : std::string_view();
}

std::string_view PyValue::name() const {
  return global() ? global()->items_[1]->text() : std::string_view();
}

bool PyValue::is_object(std::string_view module, std::string_view name) const {
  return type_ == Type::object && this->name() == name && this->module() == module;
}

const PyValue& PyValue::callable() const {
  expect(Type::object, "an object");
  return *items_[0];
}

const PyValue& PyValue::keywords() const {
  expect(Type::object, "an object");
  return *items_[kKeywords];
}

PyValue::Items PyValue::arguments() const {
  expect(Type::object, "an object");
  return items_[1]->items();
}

const PyValue& PyValue::state() const {
  expect(Type::object, "an object");
  return *items_[kState];
}

const PyValue* PyValue::find(std::string_view key) const {
  const Items all = (type_ == Type::object ? state() : *this).entries();
  for (size_t i = 0; i < all.size(); i += 2) {
    if (all[i]->type_ != Type::text || all[i]->text() != key) continue;
    return all[i + 1]->type_ == Type::none ? nullptr : all[i + 1];
  }
  return nullptr;
}

const PyValue& PyValue::at(std::string_view key) const {
  const PyValue* value = find(key);
  if (!value) throw_corrupt("the pickle lacks the field " + std::string(key));
  return *value;
}

Shape PyValue::shape() const {
  const bool wrapped = is_object("torch", "Size") && arguments().size() == 1;
  const Items lengths = wrapped ? arguments()[0]->items() : items();
  if (lengths.size() > kMaxDimensions) throw_corrupt("a shape has more than 64 dimensions");
  Shape result;
  result.reserve(lengths.size());
  for (const PyValue* length : lengths) result.push_back(length->integer());
  return result;
}

}  // namespace shardproof::detail
