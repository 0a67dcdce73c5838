#include "formats/pickle/pickle_length.h"

#include <algorithm>
#include <string>

#include "base/errors.h"
#include "formats/pickle/opcodes.h"

namespace shardproof::detail {
namespace {

// Steps over opcodes and their operands. Whether they make sense is for the parser to say.
class OpcodeSkipper {
 public:
  OpcodeSkipper(const ByteRange& file, int64_t start)
      : file_(file), start_(start), position_(start), block_start_(start) {}

  int64_t run() {
    if (static_cast<Opcode>(number(1)) != Opcode::proto) {
      throw_corrupt("there is no pickle at byte " + std::to_string(start_));
    }
    skip(1);
    while (true) {
      const auto opcode = static_cast<Opcode>(number(1));
      if (opcode == Opcode::stop) return position_ - start_;
      skip_operands(opcode);
    }
  }

 private:
  void skip_operands(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
      case binput:
      case binget:
      case binint1:
        return skip(1);
      case binint2:
        return skip(2);
      case long_binput:
      case long_binget:
      case binint:
        return skip(4);
      case frame:
      case binfloat:
        return skip(8);
      case long1:
      case short_binstring:
      case short_binunicode:
      case short_binbytes:
        return skip(number(1));
      case long4:
      case binstring:
      case binunicode:
      case binbytes:
        return skip(number(4));
      case binunicode8:
      case binbytes8:
      case bytearray8:
        return skip(number(8));
      case global:
        for (int lines = 0; lines < 2;) lines += number(1) == '\n';
        return;
      default:
        return;
    }
  }

  void skip(uint64_t bytes) {
    if (bytes > static_cast<uint64_t>(file_.size() - position_)) {
      throw_corrupt("it ends in the middle of a pickle, after " + std::to_string(file_.size()) +
                    " bytes: it was cut short or never finished");
    }
    position_ += static_cast<int64_t>(bytes);
    if (position_ - start_ > kMaxPickleBytes) {
      throw Error(ErrorKind::unsupported, "its pickle is larger than 1 GiB");
    }
  }

  uint64_t number(int width) {
    constexpr int64_t kBlockBytes = 64 << 10;
    const int64_t at = position_;
    skip(width);
    if (position_ > block_start_ + std::ssize(block_)) {
      block_start_ = at;
      block_ = file_.read(at, std::min(kBlockBytes, file_.size() - at));
    }
    uint64_t value = 0;
    block_.copy(reinterpret_cast<char*>(&value), width, at - block_start_);
    return value;
  }

  const ByteRange& file_;
  int64_t start_;
  int64_t position_;
  int64_t block_start_;
  std::string block_;
};

}  // namespace

int64_t pickle_length(const ByteRange& file, int64_t start) {
  return OpcodeSkipper(file, start).run();
}

}  // namespace shardproof::detail
