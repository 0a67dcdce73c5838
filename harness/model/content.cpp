#include "model/content.h"

#include <algorithm>
#include <cstring>
#include <functional>

#include "model/number.h"

namespace harness {
namespace {

constexpr int64_t kElementsAtOnce = 1 << 16;

using Reader = std::function<void(int64_t first, int64_t count, char* out)>;

// A content whose elements come from a function.
class FunctionContent : public Content {
 public:
  FunctionContent(Shape shape, const DType* dtype, Derivation derivation, Reader reader)
      : Content(std::move(shape), dtype),
        derivation_(std::move(derivation)),
        reader_(std::move(reader)) {}

  void read(int64_t first, int64_t count, char* out) const override { reader_(first, count, out); }
  const Derivation* derivation() const override { return &derivation_; }

 private:
  Derivation derivation_;
  Reader reader_;
};

ContentPtr derive(Shape shape, const DType* dtype, Derivation derivation, Reader reader) {
  return std::make_shared<FunctionContent>(std::move(shape), dtype, std::move(derivation),
                                           std::move(reader));
}

using Pieces = std::vector<std::pair<Region, ContentPtr>>;

// Reads at most `most` elements from the piece that holds `position`, stopping where that piece's
// run along the last dimension ends. Returns the number read.
int64_t read_one_run(const Pieces& pieces, int64_t position, int64_t most, char* out) {
  const Shape coordinates = unravel(position, pieces[0].second->shape);
  const auto& [region, content] = *std::ranges::find_if(
      pieces, [&](const auto& piece) { return piece.first.contains(coordinates); });
  const Run& run = *std::ranges::find_if(region.dims.back(), [&](const Run& candidate) {
    return coordinates.back() < candidate.start + candidate.length;
  });
  const int64_t count = std::min(most, run.start + run.length - coordinates.back());
  content->read(position, count, out);
  return count;
}

}  // namespace

void Content::read_local(const Region& region, int64_t first, int64_t count, char* out) const {
  region.for_each_stretch(shape, first, count, [&](int64_t position, int64_t length) {
    read(position, length, out);
    out += length * dtype->size;
  });
}

std::string Content::bytes(int64_t first, int64_t count) const {
  std::string result(count * dtype->size, '\0');
  read(first, count, result.data());
  return result;
}

ContentPtr literal_content(const Shape& shape, const DType* dtype, std::string bytes) {
  return derive(shape, dtype, {Derivation::Kind::literal},
                [dtype, bytes = std::move(bytes)](int64_t first, int64_t count, char* out) {
                  bytes.copy(out, count * dtype->size, first * dtype->size);
                });
}

ContentPtr zero_content(const Shape& shape, const DType* dtype) {
  return derive(shape, dtype, {Derivation::Kind::zero},
                [dtype](int64_t /*first*/, int64_t count, char* out) {
                  std::fill_n(out, count * dtype->size, 0);
                });
}

ContentPtr cast_content(ContentPtr source, const DType* dtype) {
  if (source->dtype == dtype) return source;
  return derive(source->shape, dtype, {Derivation::Kind::cast, {source}},
                [source, dtype](int64_t first, int64_t count, char* out) {
                  const DType& from = *source->dtype;
                  const std::string bytes = source->bytes(first, count);
                  for (int64_t i = 0; i < count; ++i) {
                    encode(*dtype, decode(from, &bytes[i * from.size]), out + i * dtype->size);
                  }
                });
}

ContentPtr sum_content(std::vector<ContentPtr> terms) {
  if (terms.size() == 1) return terms[0];
  return derive(terms[0]->shape, terms[0]->dtype, {Derivation::Kind::sum, terms},
                [terms](int64_t first, int64_t count, char* out) {
                  const DType& dtype = *terms[0]->dtype;
                  terms[0]->read(first, count, out);
                  for (size_t t = 1; t < terms.size(); ++t) {
                    const std::string bytes = terms[t]->bytes(first, count);
                    for (int64_t at = 0; at < count * dtype.size; at += dtype.size) {
                      if (dtype.is_integer()) {
                        uint64_t sum = 0;
                        uint64_t term = 0;
                        std::memcpy(&sum, out + at, dtype.size);
                        std::memcpy(&term, &bytes[at], dtype.size);
                        sum += term;
                        std::memcpy(out + at, &sum, dtype.size);
                      } else {
                        const Number sum = decode(dtype, out + at);
                        const Number term = decode(dtype, &bytes[at]);
                        encode(dtype, {sum.real + term.real, sum.imaginary + term.imaginary},
                               out + at);
                      }
                    }
                  }
                });
}

ContentPtr local_content(ContentPtr source, Region region) {
  if (region.local_shape() == source->shape) return source;
  const Shape shape = region.local_shape();
  Derivation derivation{Derivation::Kind::local, {source}, {region}};
  return derive(shape, source->dtype, std::move(derivation),
                [source, region = std::move(region)](int64_t first, int64_t count, char* out) {
                  source->read_local(region, first, count, out);
                });
}

ContentPtr tiled_content(std::vector<std::pair<Region, ContentPtr>> pieces) {
  ContentPtr any = pieces.at(0).second;
  if (std::ranges::all_of(pieces, [&](const auto& piece) { return piece.second == any; })) {
    return any;
  }
  Derivation derivation{Derivation::Kind::tiled};
  for (const auto& [region, content] : pieces) {
    derivation.sources.push_back(content);
    derivation.regions.push_back(region);
  }
  return derive(any->shape, any->dtype, std::move(derivation),
                [pieces = std::move(pieces)](int64_t first, int64_t count, char* out) {
                  const int size = pieces[0].second->dtype->size;
                  for (int64_t done = 0; done < count;) {
                    done += read_one_run(pieces, first + done, count - done, out + done * size);
                  }
                });
}

bool same_bytes(const Content& a, const Content& b, const Region& region) {
  if (&a == &b) return true;
  if (a.dtype != b.dtype) return false;
  const int64_t volume = region.volume();
  for (int64_t first = 0; first < volume; first += kElementsAtOnce) {
    const int64_t count = std::min(kElementsAtOnce, volume - first);
    std::string left(count * a.dtype->size, '\0');
    std::string right = left;
    a.read_local(region, first, count, left.data());
    b.read_local(region, first, count, right.data());
    if (left != right) return false;
  }
  return true;
}

bool casts_cleanly(const Content& source, const DType& dtype) {
  const DType& from = *source.dtype;
  if (&from == &dtype) return true;
  if (from.encoding == DType::Encoding::packed || dtype.encoding == DType::Encoding::packed)
    return false;
  const std::string bytes = source.bytes(0, std::min(numel(source.shape), kElementsAtOnce));
  std::string element(dtype.size, '\0');
  for (size_t at = 0; at < bytes.size(); at += from.size) {
    if (!encode(dtype, decode(from, &bytes[at]), element.data())) return false;
  }
  return true;
}

}  // namespace harness
