#include <gtest/gtest.h>

#include "formats/zip/zip_reader.h"
#include "formats/zip/zip_writer.h"
#include "tests/expect_error.h"

namespace shardproof::detail {
namespace {

struct StringFile final : OutputFile {
  void append(std::string_view more) override { bytes += more; }
  void sync_and_close() override {}

  std::string bytes;
};

constexpr std::string_view kPayload = "twenty bytes of data";

// The second of two archives in a file.
std::string archive(int64_t zip64_from) {
  StringFile file;
  ZipWriter zip(file, zip64_from);
  zip.add_entry("other", std::string(300'000, 'x'));
  zip.end_archive();
  const int64_t start = zip.position();
  zip.add_entry("empty", "");
  zip.add_entry("data/0", kPayload);
  zip.end_archive();
  zip.flush();
  return file.bytes.substr(start);
}

class Zip : public testing::TestWithParam<int64_t> {};
INSTANTIATE_TEST_SUITE_P(Zip64From, Zip, testing::Values(10, zip::kSeeZip64));

TEST_P(Zip, ReadsBackWhatWasWritten) {
  const std::string bytes = archive(GetParam());
  const ZipReader zip{ByteRange(bytes)};
  EXPECT_EQ(zip.read("data/0", 100), kPayload);
  EXPECT_EQ(zip.read("empty", 100), "");
  EXPECT_FALSE(zip.contains("other"));
  EXPECT_EQ(bytes.find("PK\6\6") != std::string::npos, GetParam() == 10);
}

TEST_P(Zip, NoFlippedBitChangesWhatIsRead) {
  const std::string intact = archive(GetParam());
  for (size_t bit = 0; bit < intact.size() * 8; ++bit) {
    std::string bytes = intact;
    bytes[bit / 8] = static_cast<char>(bytes[bit / 8] ^ 1 << bit % 8);
    const std::string outcome =
        outcome_of([&] { EXPECT_EQ(ZipReader(ByteRange(bytes)).read("data/0", 100), kPayload); });
    ASSERT_TRUE(outcome == "no error" || outcome.starts_with("corrupt")) << bit << " " << outcome;
  }
}

TEST_P(Zip, TheConsistencyCheckFindsDamageThatReadingIgnores) {
  const std::string intact = archive(GetParam());
  EXPECT_EQ(outcome_of([&] { ZipReader(ByteRange(intact)).check_consistency(); }), "no error");
  const std::pair<size_t, std::string> places[] = {
      {intact.find("data/0"), "header of data/0"},
      {intact.find(kPayload) + kPayload.size() + 4, "descriptor of data/0"},
      {intact.rfind("archive/empty"), "directory entry of empty"},
      {intact.size() - 12, "zip end"}};
  for (const auto& [position, message] : places) {
    std::string bytes = intact;
    bytes[position] ^= 1;
    const ZipReader zip{ByteRange(bytes)};
    EXPECT_EQ(zip.read("data/0", 100), kPayload);
    EXPECT_TRUE(fails(ErrorKind::corrupt, message, [&] { zip.check_consistency(); }));
  }
}

TEST_P(Zip, ChecksThePartsThatWereNotAskedFor) {
  std::string bytes = archive(GetParam());
  const auto read_middle = [&] {
    EntryReader entry = ZipReader(ByteRange(bytes)).open("data/0");
    char word[5];
    entry.read(7, word, 5);
    entry.read(9, word, 5);
    entry.finish();
  };
  EXPECT_EQ(outcome_of(read_middle), "no error");
  bytes[bytes.find("twenty")] = 'T';
  EXPECT_TRUE(fails(ErrorKind::corrupt, "CRC32", read_middle));
}

}  // namespace
}  // namespace shardproof::detail
