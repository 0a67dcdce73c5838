// The elements of a global tensor, as a recipe that can produce any stretch of them. So the model
// follows states of any size in little memory, and each warden computes only its rank's bytes.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "model/region.h"
#include "values/dtype.h"

namespace harness {

// Immutable.
class Content {
 public:
  Content(Shape shape, const DType* dtype) : shape(std::move(shape)), dtype(dtype) {}
  virtual ~Content() = default;

  // Writes `count` elements, from that row-major position on.
  virtual void read(int64_t first, int64_t count, char* out) const = 0;

  // The same for the local tensor that holds `region`.
  void read_local(const Region& region, int64_t first, int64_t count, char* out) const;

  std::string bytes(int64_t first, int64_t count) const;

  const Shape shape;
  const DType* const dtype;
};

using ContentPtr = std::shared_ptr<const Content>;

ContentPtr literal_content(const Shape& shape, const DType* dtype, std::string bytes);
ContentPtr zero_content(const Shape& shape, const DType* dtype);
ContentPtr cast_content(ContentPtr source, const DType* dtype);
ContentPtr sum_content(std::vector<ContentPtr> terms);  // Added in order, rounding each time.
ContentPtr local_content(ContentPtr source, Region region);

// The regions must tile the tensor. Each takes its elements from the content beside it.
ContentPtr mosaic_content(std::vector<std::pair<Region, ContentPtr>> pieces);

// Whether two contents of one shape agree throughout the region.
bool same_bytes(const Content& a, const Content& b, const Region& region);

// Whether converting it has a defined result, judging by its first 65,536 elements.
bool casts_cleanly(const Content& source, const DType& dtype);

}  // namespace harness
