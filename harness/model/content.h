// The elements of a global tensor, held as a recipe that can produce any range of them on demand.
// This lets the model follow states of any size in little memory, and lets each warden (the process
// that checks a rank) compute only its own rank's bytes.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "model/region.h"
#include "values/dtype.h"

namespace harness {

class Content;
using ContentPtr = std::shared_ptr<const Content>;

// How a content was made by one of the functions below, so that a reproducer can make it too.
struct Derivation {
  enum class Kind { literal, zero, cast, sum, local, tiled };

  Kind kind = Kind::literal;
  std::vector<ContentPtr> sources;
  std::vector<Region> regions;  // For `local` and `tiled`: one for each source.
};

// A content is immutable, so tensors, states and copies of the model share it freely.
class Content {
 public:
  Content(Shape shape, const DType* dtype) : shape(std::move(shape)), dtype(dtype) {}
  virtual ~Content() = default;

  // Writes `count` elements to `out`, starting at row-major position `first` of the global tensor.
  // `out` must have room for count * dtype->size bytes.
  virtual void read(int64_t first, int64_t count, char* out) const = 0;

  // Like read(), but `first` is a position in the local tensor that holds `region`.
  void read_local(const Region& region, int64_t first, int64_t count, char* out) const;

  // Like read(), but returns the bytes.
  std::string bytes(int64_t first, int64_t count) const;

  // Returns null for values that are generated or trained.
  virtual const Derivation* derivation() const { return nullptr; }

  const Shape shape;
  const DType* const dtype;
};

// `bytes` holds all the elements, in row-major order.
ContentPtr literal_content(const Shape& shape, const DType* dtype, std::string bytes);

ContentPtr zero_content(const Shape& shape, const DType* dtype);

// Converts each element as Tensor.copy_ does. Check with casts_cleanly() first.
ContentPtr cast_content(ContentPtr source, const DType* dtype);

// Adds the terms in order, rounding after each addition. There must be at least one.
ContentPtr sum_content(std::vector<ContentPtr> terms);

// The elements of `source` in `region`, as a tensor of the region's local shape.
ContentPtr local_content(ContentPtr source, Region region);

// Takes the elements of each region from the content paired with it. The contents all have the
// global shape, and the regions must cover each element once.
ContentPtr tiled_content(std::vector<std::pair<Region, ContentPtr>> pieces);

// Whether two contents of one shape agree throughout the region.
bool same_bytes(const Content& a, const Content& b, const Region& region);

// Whether converting `source` to `dtype` has a defined result. Only the first 65,536 elements are
// tried.
bool casts_cleanly(const Content& source, const DType& dtype);

}  // namespace harness
