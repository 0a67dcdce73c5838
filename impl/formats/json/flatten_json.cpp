#include "formats/json/flatten_json.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstdint>

#include "base/errors.h"
#include "formats/pickle/python_text.h"
#include "plan/tree_spec.h"

namespace shardproof::detail {
namespace {

void append_utf8(std::string& text, uint32_t code) {
  const int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(trailing == 0 ? code : 0xff80 >> trailing | code >> 6 * trailing);
  for (int i = trailing; i-- > 0;) text += static_cast<char>(0x80 | (code >> 6 * i & 0x3f));
}

class JsonFlattener {
 public:
  JsonFlattener(std::string_view json, const VisitJsonLeaf& visit)
      : json_(json), visit_(visit), key_budget_((int64_t{16} << 20) + 128 * std::ssize(json)) {}

  void run() {
    if (json_.empty()) throw_corrupt("the file is empty");
    if (json_.starts_with("version http"))
      throw_corrupt("it is a Git LFS pointer; run git lfs pull");
    if (json_.starts_with("\xef\xbb\xbf") || json_.starts_with("\xff\xfe") ||
        json_.starts_with("\xfe\xff")) {
      throw_corrupt("it starts with a byte order mark, which json.load refuses; save it as UTF-8");
    }
    skip_space();
    for (int line = 2;; ++line) {
      const size_t start = at_;
      read_value(0);
      const size_t end = at_;
      skip_space();
      if (at_ == json_.size()) return;
      const size_t line_end = json_.find('\n', start);
      if (line_end < end || line_end >= at_) fail("the end of the file");
      key_ = fmt::format(".line {}", line);
    }
  }

 private:
  [[noreturn]] void fail(const char* expected) const {
    const std::string_view before = json_.substr(0, at_);
    throw_corrupt(fmt::format("its JSON {} at line {}, column {}: expected {}",
                              at_ == json_.size() ? "is cut short" : "is malformed",
                              std::ranges::count(before, '\n') + 1,
                              at_ - (before.rfind('\n') + 1) + 1, expected));
  }

  void skip_space() { at_ = std::min(json_.find_first_not_of(" \t\r\n", at_), json_.size()); }

  bool accept(std::string_view word) {
    if (!json_.substr(at_).starts_with(word)) return false;
    at_ += word.size();
    return true;
  }

  void emit(std::string_view text) {
    key_budget_ -= std::ssize(key_);
    if (key_budget_ < 0) throw Error(ErrorKind::unsupported, "its JSON has keys that are too long");
    visit_(std::string_view(key_).substr(key_.empty() ? 0 : 1), text);
  }

  void read_value(int depth) {
    if (depth > kMaxDepth) {
      throw Error(ErrorKind::unsupported,
                  fmt::format("its JSON is nested more than {} deep", kMaxDepth));
    }
    if (accept("{")) return read_container(true, depth);
    if (accept("[")) return read_container(false, depth);
    if (accept("\"")) return emit('"' + read_string() + '"');
    for (const char* word : {"null", "true", "false", "NaN", "Infinity", "-Infinity"}) {
      if (accept(word)) return emit(word);
    }
    read_number();
  }

  void read_container(bool is_object, int depth) {
    const char* closing = is_object ? "}" : "]";
    skip_space();
    if (accept(closing)) return emit(is_object ? "{}" : "[]");
    const size_t length = key_.size();
    for (size_t position = 0;; ++position) {
      key_.append(".").append(is_object ? read_key() : std::to_string(position));
      read_value(depth + 1);
      key_.resize(length);
      skip_space();
      if (accept(closing)) return;
      if (!accept(",")) fail(is_object ? "a comma or }" : "a comma or ]");
      skip_space();
    }
  }

  std::string read_key() {
    if (!accept("\"")) fail("a key in double quotes");
    std::string key = read_string();
    skip_space();
    if (!accept(":")) fail("a colon");
    skip_space();
    return key;
  }

  void read_digits(const char* expected) {
    const size_t end = std::min(json_.find_first_not_of("0123456789", at_), json_.size());
    if (end == at_) fail(expected);
    at_ = end;
  }

  void read_number() {
    const size_t start = at_;
    accept("-");
    if (!accept("0")) read_digits("a value");
    const size_t integer_end = at_;
    if (accept(".")) read_digits("a digit");
    if (accept("e") || accept("E")) {
      if (!accept("+")) accept("-");
      read_digits("a digit");
    }
    const std::string_view text = json_.substr(start, at_ - start);
    double value = 0;
    const bool is_float =
        at_ > integer_end &&
        std::from_chars(&json_[start], &json_[start] + text.size(), value).ec == std::errc();
    is_float ? emit(python_text(value)) : emit(text);
  }

  // Reads from after the opening quote to after the closing one.
  std::string read_string() {
    std::string text;
    while (!accept("\"")) {
      if (accept("\\")) {
        append_utf8(text, read_escape());
        continue;
      }
      if (at_ == json_.size() || static_cast<unsigned char>(json_[at_]) < ' ') {
        fail("a closing quote");
      }
      const int size = std::countl_one(static_cast<unsigned char>(json_[at_]));
      if (size == 1 || size > 4) fail("UTF-8");
      text += json_[at_++];
      for (int i = 1; i < size; ++i) {
        if (at_ == json_.size() || (json_[at_] & 0xc0) != 0x80) fail("UTF-8");
        text += json_[at_++];
      }
    }
    return text;
  }

  uint32_t read_escape() {
    constexpr std::string_view kLetters = "\"\\/bfnrt";
    if (!accept("u")) {
      const size_t found = at_ < json_.size() ? kLetters.find(json_[at_]) : std::string::npos;
      if (found == std::string::npos) fail("an escape such as \\n or \\\\");
      ++at_;
      return "\"\\/\b\f\n\r\t"[found];
    }
    const uint32_t code = read_code_unit();
    const size_t after = at_;
    if (code >> 10 == 0xd800 >> 10 && accept("\\u")) {
      const uint32_t low = read_code_unit();
      if (low >> 10 == 0xdc00 >> 10) return 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
    }
    at_ = after;
    return code;
  }

  uint32_t read_code_unit() {
    const std::string_view digits = json_.substr(at_, 4);
    uint32_t code = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr;
    if (end - digits.data() != 4) fail("four hexadecimal digits");
    at_ += 4;
    return code;
  }

  std::string_view json_;
  const VisitJsonLeaf& visit_;
  int64_t key_budget_;  // A visitor may keep each key, and one long key can be in very many.
  size_t at_ = 0;
  std::string key_;  // With a dot before each part, the first included.
};

}  // namespace

void flatten_json(std::string_view json, const VisitJsonLeaf& visit) {
  JsonFlattener(json, visit).run();
}

}  // namespace shardproof::detail
