#include "formats/pickle/pickle_writer.h"

#include <bit>
#include <utility>

namespace shardproof::detail {

PickleWriter::PickleWriter() {
  op(Opcode::proto);
  bytes_.number(2, 1);
}

void PickleWriter::integer(int64_t value) {
  int width = 8;
  if (std::in_range<uint8_t>(value)) {
    op(Opcode::binint1);
    width = 1;
  } else if (std::in_range<int32_t>(value)) {
    op(Opcode::binint);
    width = 4;
  } else {
    op(Opcode::long1);
    bytes_.number(width, 1);
  }
  bytes_.number(static_cast<uint64_t>(value), width);
}

void PickleWriter::big_integer(std::string_view digits) {
  op(Opcode::long4);
  bytes_.number(digits.size(), 4);
  bytes_.append(digits);
}

void PickleWriter::real(double value) {
  op(Opcode::binfloat);
  bytes_.number(__builtin_bswap64(std::bit_cast<uint64_t>(value)), 8);
}

void PickleWriter::text(std::string_view utf8) {
  op(Opcode::binunicode);
  bytes_.number(utf8.size(), 4);
  bytes_.append(utf8);
}

// Protocol 2 has no bytes type. Like Python, this writes a call that encodes a string as Latin-1.
void PickleWriter::bytes(std::string_view value) {
  std::string utf8;
  utf8.reserve(value.size());
  for (const unsigned char byte : value) {
    if (byte >= 0x80) utf8 += static_cast<char>(0xc0 | byte >> 6);
    utf8 += static_cast<char>(byte >= 0x80 ? byte & 0xbf : byte);
  }
  call("_codecs", "encode", [&] {
    text(utf8);
    text("latin1");
  });
}

void PickleWriter::integers(const Shape& values) {
  tuple([&] {
    for (int64_t value : values) integer(value);
  });
}

void PickleWriter::global(std::string_view module, std::string_view name) {
  op(Opcode::global);
  for (const std::string_view line : {module, name}) {
    bytes_.append(line);
    bytes_.number('\n', 1);
  }
}

std::string PickleWriter::finish() {
  op(Opcode::stop);
  if (std::ssize(bytes_) > kMaxPickleBytes) {
    throw Error(ErrorKind::unsupported, "a pickle of " + std::to_string(bytes_.size()) +
                                            " bytes is over the limit of 1 GiB");
  }
  return bytes_.take();
}

size_t PickleWriter::memo_put() {
  memo_op(Opcode::binput, Opcode::long_binput, memo_size_);
  return memo_size_++;
}

void PickleWriter::memo_get(size_t slot) {
  memo_op(Opcode::binget, Opcode::long_binget, slot);
}

void PickleWriter::memo_op(Opcode short_form, Opcode long_form, size_t slot) {
  const bool is_short = std::in_range<uint8_t>(slot);
  op(is_short ? short_form : long_form);
  bytes_.number(slot, is_short ? 1 : 4);
}

}  // namespace shardproof::detail
