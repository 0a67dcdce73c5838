// Records that no small sample covers: long compressed ones, and ones of over 4 GiB.
#include <gtest/gtest.h>
#include <zstd.h>

#include <numeric>

#include "checkpoint/record_reader.h"
#include "formats/dcp/record_pattern.h"
#include "formats/zip/zip_writer.h"
#include "tests/expect_error.h"
#include "tests/simulated_disk.h"

namespace shardproof::detail {
namespace {

// `payload` appends the storage.
void write_record(OutputFile& file, const StoredTensor& tensor,
                  const std::function<void(ZipWriter&)>& payload) {
  PickleWriter pickle;
  write_value(pickle, TensorRef{0}, {tensor});
  ZipWriter zip(file);
  zip.add_entry("data.pkl", pickle.finish());
  zip.begin_entry("data/0", volume(tensor.size) * tensor.dtype->size);
  payload(zip);
  zip.end_entry();
  zip.add_entry("version", "3\n");
  zip.end_archive();
  zip.flush();
}

Index index_of(const StoredTensor& tensor, int64_t length, Encoding encoding = Encoding::zip) {
  return {{"file"},
          {{"w", {}, tensor.dtype, tensor.size, {{whole(tensor.size), {0, 0, length, encoding}}}}}};
}

template <class T>
std::vector<T> read_box(FileSystem& files, const Index& index, const Box& box) {
  RecordReader records({files, "/"}, index.files);
  TensorReader reader = records.open_chunk(index.items[0], index.items[0].chunks[0]);
  std::vector<T> values(volume(box.size));
  const TensorReader::Part part{box, row_major_view(values.data(), box.size, index.items[0].dtype)};
  reader.read({&part, 1});
  reader.finish();
  return values;
}

// Stored by columns, with each element's position in the storage as its value.
class TransposedRecord : public testing::Test {
 protected:
  TransposedRecord() {
    std::vector<int32_t> values(volume(tensor.size));
    std::iota(values.begin(), values.end(), 0);
    SimulatedDisk disk;
    write_record(*disk.create("/file"), tensor, [&](ZipWriter& zip) {
      zip.append({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(int32_t)});
    });
    record = disk.image().at("/file");
  }

  std::string compressed() const {
    std::string bytes(ZSTD_compressBound(record.size()), '\0');
    bytes.resize(ZSTD_compress(bytes.data(), bytes.size(), record.data(), record.size(), 1));
    return bytes;
  }

  std::vector<int32_t> corner_of(const std::string& bytes, Encoding encoding) const {
    SimulatedDisk disk({{"/file", bytes}});
    return read_box<int32_t>(disk, index_of(tensor, std::ssize(bytes), encoding),
                             {Shape{9998, 70}, Shape{2, 2}});
  }

  StoredTensor tensor{dtype_named("int32"), "0", {10'000, 100}, {1, 10'000}};
  std::string record;
  const std::vector<int32_t> corner = {709'998, 719'998, 709'999, 719'999};
};

TEST(RecordPattern, WritesWhatTheZipWriterDoesAndAcceptsNothingElse) {
  const StoredTensor tensor{dtype_named("int16"), "0", {2, 3}, {3, 1}};
  const std::string data = "abcdefghijkl";
  SimulatedDisk disk;
  write_record(*disk.create("/plain"), tensor, [&](ZipWriter& zip) { zip.append(data); });
  RecordPattern pattern(tensor.dtype, tensor.size);
  const auto file = disk.create("/pattern");
  ZipWriter zip(*file);
  pattern.write(data, zip);
  zip.flush();
  const std::string record = disk.image().at("/plain");
  EXPECT_EQ(disk.image().at("/pattern"), record);
  EXPECT_EQ(pattern.data_in(record), record.data() + record.find(data));
  for (size_t i = 0; i < record.size(); ++i) {
    std::string damaged = record;
    damaged[i] ^= 1;
    ASSERT_EQ(pattern.data_in(damaged), nullptr) << i;
  }
  EXPECT_EQ(RecordPattern(tensor.dtype, {3, 2}).data_in(record), nullptr);
}

TEST_F(TransposedRecord, ReadsAlikePlainOrCompressed) {
  EXPECT_EQ(corner_of(record, Encoding::zip), corner);
  EXPECT_EQ(corner_of(compressed(), Encoding::zstd), corner);
}

TEST_F(TransposedRecord, ACompressedOneCanBeReadBackwards) {
  const std::string bytes = compressed();
  SimulatedDisk disk({{"/file", bytes}});
  const Index index = index_of(tensor, std::ssize(bytes), Encoding::zstd);
  RecordReader records({disk, "/"}, index.files);
  TensorReader reader = records.open_chunk(index.items[0], index.items[0].chunks[0]);
  for (const int column : {99, 60, 40, 0}) {
    int32_t value = 0;
    const TensorReader::Part part{{Shape{5, column}, Shape{1, 1}},
                                  row_major_view(&value, {1, 1}, tensor.dtype)};
    reader.read({&part, 1});
    EXPECT_EQ(value, column * 10'000 + 5);
  }
  reader.finish();
}

TEST_F(TransposedRecord, DamageOutsideWhatIsWantedIsFound) {
  std::string bytes = compressed();
  EXPECT_TRUE(fails(ErrorKind::corrupt, "'w' in /file: the record's zstd stream ends too early",
                    [&] { corner_of(bytes.substr(0, bytes.size() - 1), Encoding::zstd); }));
  record[5000] ^= 1;
  EXPECT_TRUE(fails(ErrorKind::corrupt, "CRC32", [&] { corner_of(record, Encoding::zip); }));
  EXPECT_TRUE(fails(ErrorKind::corrupt, "CRC32", [&] { corner_of(compressed(), Encoding::zstd); }));
}

TEST_F(TransposedRecord, MustAgreeWithTheIndex) {
  tensor.size = {10'000, 99};
  EXPECT_TRUE(fails(ErrorKind::corrupt,
                    "holds int32 [10000, 100], but the index says int32 [10000, 99]",
                    [&] { corner_of(record, Encoding::zip); }));
}

const std::string kZeros(1 << 20, '\0');

// One file, which keeps nothing of the runs of kZeros that are appended to it.
class SparseFile final : public InputFile, public OutputFile {
 public:
  int64_t size() const override { return size_; }
  void sync_and_close() override {}

  void append(std::string_view bytes) override {
    if (bytes.data() != kZeros.data()) runs_.emplace(size_, bytes);
    size_ += std::ssize(bytes);
  }

  void read(int64_t offset, void* out, int64_t bytes) const override {
    std::memset(out, 0, bytes);
    for (const auto& [start, run] : runs_) {
      const int64_t begin = std::max(start, offset);
      const int64_t end = std::min(start + std::ssize(run), offset + bytes);
      if (begin < end)
        run.copy(static_cast<char*>(out) + begin - offset, end - begin, begin - start);
    }
  }

 private:
  std::map<int64_t, std::string> runs_;
  int64_t size_ = 0;
};

TEST(LargeRecord, IsWrittenAndReadPast4GiB) {
  constexpr int64_t kMiB = 4100;
  const StoredTensor tensor{byte_dtype(), "0", {(kMiB << 20) + 3}, {1}};
  const auto file = std::make_shared<SparseFile>();
  write_record(*file, tensor, [](ZipWriter& zip) {
    for (int i = 0; i < kMiB; ++i) zip.append(kZeros);
    zip.append("end");
  });

  const ZipReader zip{ByteRange(file)};
  zip.check_consistency();
  EXPECT_EQ(zip.read("version", 2), "3\n");
  const std::string bytes = zip.read("data.pkl", 1000);
  Pickle pickle(bytes);
  Copier copier;
  TensorReader reader("w", read_value(pickle, pickle.root()).tensors.at(0), zip.open("data/0"),
                      copier);
  std::string end(4, 'x');
  const TensorReader::Part part{{Shape{(kMiB << 20) - 1}, Shape{4}},
                                row_major_view(end.data(), {4}, byte_dtype())};
  reader.read({&part, 1});
  reader.finish();
  EXPECT_EQ(end, std::string("\0end", 4));
  EXPECT_TRUE(fails(ErrorKind::corrupt, "over the limit", [&] { zip.read("data/0", 1 << 30); }));
}

}  // namespace
}  // namespace shardproof::detail
