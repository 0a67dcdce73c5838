#include "formats/safetensors/json_walk.h"

#include <nlohmann/json.hpp>

#include <utility>
#include <vector>

#include "base/errors.h"
#include "plan/tree_spec.h"

namespace shardproof::detail {
namespace {

using JsonType = JsonValue::Type;

class Walker final : public nlohmann::json_sax<nlohmann::json> {
 public:
  explicit Walker(const std::function<void(const JsonValue&)>& visit) : visit_(visit) {}

  bool null() override { return emit(JsonType::other); }
  bool boolean(bool) override { return emit(JsonType::other); }
  // The parser calls this only for negative integers.
  bool number_integer(number_integer_t) override { return emit(JsonType::other); }
  bool number_float(number_float_t, const string_t&) override { return emit(JsonType::other); }
  bool binary(binary_t&) override { return emit(JsonType::other); }
  bool string(string_t& text) override { return emit(JsonType::text, text); }
  bool number_unsigned(number_unsigned_t number) override {
    if (!std::in_range<int64_t>(number)) return emit(JsonType::other);
    return emit(JsonType::count, {}, static_cast<int64_t>(number));
  }

  bool start_object(size_t) override { return enter(JsonType::object); }
  bool start_array(size_t) override { return enter(JsonType::array); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool key(string_t& name) override {
    path_.back() = name;
    return true;
  }

  bool parse_error(size_t position, const std::string&, const nlohmann::json::exception&) override {
    throw_corrupt("its JSON is malformed at byte " + std::to_string(position));
  }

 private:
  bool emit(JsonType type, std::string_view text = {}, int64_t count = 0) {
    visit_({path_, type, text, count});
    return true;
  }

  bool enter(JsonType type) {
    if (path_.size() == kMaxJsonDepth) {
      throw_corrupt("its JSON is nested more than " + std::to_string(kMaxJsonDepth) + " deep");
    }
    emit(type);
    path_.emplace_back();
    return true;
  }

  bool leave() {
    path_.pop_back();
    return true;
  }

  const std::function<void(const JsonValue&)>& visit_;
  std::vector<std::string> path_;
};

}  // namespace

const JsonValue& JsonValue::expect(JsonType expected) const {
  constexpr const char* kNames[] = {"an object", "an array", "a string", "a whole number"};
  if (type == expected) return *this;
  throw_corrupt("its JSON lacks " + std::string(kNames[static_cast<int>(expected)]) + " at " +
                quoted(Path(path.begin(), path.end())));
}

void walk_json(std::string_view text, const std::function<void(const JsonValue&)>& visit) {
  Walker walker(visit);
  nlohmann::json::sax_parse(text, &walker);
}

}  // namespace shardproof::detail
