// Included once per instruction set, inside that set's namespace, after kLanes (doubles in a
// vector) and the register tile, kTileHeight by kTileWidth, are defined.

using Scalar = double;
#include "kernels/products.h"

constexpr Index kSingleLanes = 2 * kLanes;
namespace binary32 {
using Scalar = float;
using Input = Panel<const float>;
using Output = Panel<float>;
constexpr Index kLanes = kSingleLanes;
constexpr Index kCacheLine = kCacheLineOf<float>;
#include "kernels/products.h"
}  // namespace binary32

#include "kernels/wide.h"

#include "kernels/single.h"

#include "kernels/elementary.h"
#include "kernels/interval.h"
#include "kernels/losses.h"
#include "kernels/mixture.h"
#include "kernels/row_solve.h"
#include "kernels/scan.h"

#include "kernels/impute.h"

constexpr Kernels create_kernel_table(const char* name) {
  return {kProductKernels,
          binary32::kProductKernels,
          name,
          add_products,
          convert_integers,
          convert_to_single,
          convert_to_double,
          scan_values,
          apply_rule,
          impute_cells,
          classify_outliers,
          apply_weights,
          solve_rows};
}
