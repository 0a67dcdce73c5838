#include "formats/safetensors/safetensors.h"

#include <gtest/gtest.h>

#include "formats/safetensors/weight_map.h"
#include "tests/expect_error.h"

namespace shardproof::detail {
namespace {

std::vector<Safetensor> parse(const std::string& header, int64_t data_bytes) {
  return parse_safetensors_header(header, 8 + std::ssize(header) + data_bytes);
}

std::string entry(const std::string& key, const std::string& shape, const std::string& offsets,
                  const std::string& dtype = "I16") {
  return '"' + key + R"(": {"dtype": ")" + dtype + R"(", "shape": [)" + shape +
         R"(], "data_offsets": [)" + offsets + "]}";
}

TEST(Safetensors, ListsTensorsInTheOrderOfTheirBytes) {
  const std::string header = "{" + entry("b", "2, 4", "2, 6", "F4") + ", " +
                             entry("a", "", "0, 2") + R"(, "__metadata__": {"format": "pt"}}  )";
  const std::vector<Safetensor> tensors = parse(header, 6);
  ASSERT_EQ(tensors.size(), 2U);
  EXPECT_EQ(tensors[0].key, "a");
  EXPECT_EQ(tensors[1].start, 8 + std::ssize(header) + 2);
  EXPECT_EQ(tensors[1].dtype->name, "float4_e2m1fn_x2");
  EXPECT_EQ(tensors[1].shape, (Shape{2, 2}));
}

TEST(Safetensors, NamesWhatIsWrongWithAHeader) {
  const std::string first = entry("a", "1", "0, 2") + ", ";
  std::string many_ones = "1";
  for (int i = 0; i < 64; ++i) many_ones += ",1";
  const std::pair<std::string, std::string> headers[] = {
      {first + entry("a", "1", "2, 4"), "lists 'a' twice"},
      {first + entry("b", "1", "1, 3"), "'b' overlap"},
      {entry("a", "1", "2, 4"), "'a' follow a gap"},
      {entry("a", "1", "0, 2"), "2 bytes after its last tensor"},
      {entry("a", "3", "0, 6"), "puts 'a' at 0 to 6"},
      {entry("a", "3", "0, 4"), "'a' is I16 [3], but has 4 bytes"},
      {entry("a", "4294967296, 4294967296", "0, 0"), "but has 0 bytes"},
      {entry("a", "-2", "0, 4"), "lacks a whole number at 'a/shape/'"},
      {entry("a", "2", "4"), "lacks the dtype, shape or data_offsets of 'a'"},
      {entry("a", many_ones, "0, 4"), "more than 64 dimensions"},
      {R"("__metadata__": )" + std::string(1'000'000, '['), "nested more than 16"},
      {first, "malformed"}};
  for (const auto& [body, message] : headers) {
    const std::string header = "{" + body + "}";
    EXPECT_TRUE(fails(ErrorKind::corrupt, message, [&] { parse(header, 4); }));
  }
}

TEST(Safetensors, RefusesAHeaderOverTheLimitWithoutReadingIt) {
  struct Endless final : InputFile {
    int64_t size() const override { return int64_t{1} << 50; }
    void read(int64_t, void* out, int64_t bytes) const override {
      ASSERT_EQ(bytes, 8);
      std::memcpy(out, &length, 8);
    }
    int64_t length = kMaxSafetensorsHeaderBytes + 1;
  };
  EXPECT_TRUE(fails(ErrorKind::corrupt, "over the limit",
                    [] { read_safetensors_header(ByteRange(std::make_shared<Endless>())); }));
}

TEST(Safetensors, AWeightMapStaysInsideItsFolder) {
  EXPECT_TRUE(fails(ErrorKind::corrupt, "outside",
                    [] { parse_weight_map(R"({"weight_map": {"a": "../a.safetensors"}})"); }));
}

}  // namespace
}  // namespace shardproof::detail
