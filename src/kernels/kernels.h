#ifndef RANKFOLD_KERNELS_KERNELS_H
#define RANKFOLD_KERNELS_KERNELS_H

// The inner loops. Each is written once on vector types and compiled for every instruction set.

#include <cmath>
#include <string>
#include <type_traits>
#include <vector>

#include "support/index.h"

namespace rankfold {

// The values in a cache line.
template <typename Scalar>
constexpr Index kCacheLineOf = 64 / sizeof(Scalar);
constexpr Index kCacheLine = kCacheLineOf<double>;

// A non-owning view of a column-major matrix.
template <typename Value>
struct Panel {
  Value* data = nullptr;
  Index rows = 0;
  Index columns = 0;
  Index stride = 0;

  [[nodiscard]] Value* column(Index index) const { return data + index * stride; }
  [[nodiscard]] Panel block(Index row, Index column, Index height, Index width) const {
    return {data + row + column * stride, height, width, stride};
  }
  [[nodiscard]] Panel row_range(Index first, Index count) const {
    return data == nullptr ? *this : block(first, 0, count, columns);
  }
  [[nodiscard]] Panel column_range(Index first, Index count) const {
    return data == nullptr ? *this : block(0, first, rows, count);
  }
  [[nodiscard]] Panel<const Value> as_const() const { return {data, rows, columns, stride}; }
};
using Input = Panel<const double>;
using Output = Panel<double>;

// Smaller magnitudes become 0 in single precision. Their products would be subnormal, and slow.
constexpr double kMinSingleMagnitude = 1e-12;

template <typename Scalar>
Scalar convert_value(double value) {
  const bool is_flushed = std::is_same_v<Scalar, float> && std::abs(value) < kMinSingleMagnitude;
  return static_cast<Scalar>(is_flushed ? 0 : value);
}

enum class Product {
  add,                // out += x f
  assign_transposed,  // out = x f'
};

enum class Loss {
  gaussian,           // (x - z)^2 / 2
  robust,             // gaussian within `width` standard deviations, and logarithmic beyond
  censored,           // robust, but a value of at most `bounds[0]` is only known to be below it
  ordinal,            // gaussian, for a latent value between `bounds[x]` and `bounds[x + 1]`
  imputed,            // gaussian, but a dense tensor uses `impute_cells`
  absolute,           // |x - z|, Huber-smoothed within `width`
  admm,               // an ADMM step for |x - z|: moves z towards x by at most `width`
  poisson,            // log link
  poisson_identity,   // identity link: x log(x / z) - x, which omits the sum of the rates z
  binomial,           // logit link, `size` trials
  negative_binomial,  // log link, variance mean + mean^2 / `size`
};

// Which terms independent of z a count loss includes. Each requires extra logarithms.
enum class LossConstant {
  none,
  saturated,   // F*(x), which makes the loss half the deviance
  likelihood,  // negative binomial: the terms that depend on `size`, so that sizes are comparable
};

// Maps a cell's value x and the model value z to a loss, a weight and a response.
struct CellRule {
  Loss loss = Loss::gaussian;
  double precision = 1;  // multiplies the loss
  double size = 1;
  double width = 0;
  double multiplier_decay = 0;  // admm: the retained fraction of the multiplier; 0 reads no state
  LossConstant constant = LossConstant::none;
  const double* bounds = nullptr;  // not owned; finite, and on the scale of z
  // Only for the ordinal, binomial and negative binomial losses. See also `Pass`.
  bool is_single_precision = false;
};

// Stands for an infinite bound.
constexpr double kUnbounded = 1e30;

enum class Response {
  working,    // weight * z - slope, so that a row solve is a Newton step
  residual,   // -slope, so that a contraction is the negative gradient
  curvature,  // so that a contraction is the information in the cells
};

struct CellSums {
  double loss = 0;
  double count = 0;         // observed cells; for the absolute losses, those within `width`
  double residual_sum = 0;  // twice the loss, with outliers clipped; or |x - z| within `width`
  double weight = 0;        // the sum of the absolute loss's curvatures

  CellSums& operator+=(const CellSums& other) {
    loss += other.loss;
    count += other.count;
    residual_sum += other.residual_sum;
    weight += other.weight;
    return *this;
  }
};

// Per-row or per-column arrays of a tile. Both are optional.
struct TileSide {
  // Row scale times column scale multiplies a cell's precision, or its negative binomial size.
  const double* scales = nullptr;
  double* residual_sums = nullptr;  // accumulates the cells' `CellSums::residual_sum`

  [[nodiscard]] TileSide offset_by(Index first) const {
    return {scales == nullptr ? scales : scales + first,
            residual_sums == nullptr ? residual_sums : residual_sums + first};
  }
};

constexpr Index kMaxTileHeight = 256;  // for mixture tiles, and tiles with scales

struct CellTile {
  Input values;      // NaN where missing
  double scale = 1;  // multiplies the values
  Input weights;     // optional
  Input offsets;     // optional: added to z
  Output response;   // holds z on entry
  Output curvature;  // optional; holds E[z^2] on entry if `has_variance`
  Output state;      // admm only: the previous response
  TileSide rows;
  TileSide columns;
  bool has_variance = false;
  Response kind = Response::working;

  [[nodiscard]] CellTile column_range(Index first, Index count) const {
    return {values.column_range(first, count),
            scale,
            weights.column_range(first, count),
            offsets.column_range(first, count),
            response.column_range(first, count),
            curvature.column_range(first, count),
            state.column_range(first, count),
            rows,
            columns.offset_by(first),
            has_variance,
            kind};
  }
};

// response = model_weight * z + residual_weight * (x - z), where z = left right' and the residual
// of a missing cell is 0. If `width` > 0, residuals are clipped to it, and the sums are those of
// the absolute loss.
struct ImputedTile {
  Input values;      // NaN where missing
  double scale = 1;  // multiplies the values
  Input left;
  Input right;
  Output response;
  double model_weight = 1;
  double residual_weight = 1;
  double width = 0;
  // Optional, if `width` is 0: a cell's multiplicity is its row scale times its column scale.
  const double* row_scales = nullptr;
  const double* column_scales = nullptr;
};

// Per-row or per-column arrays of a mixture tile. A cell's parameter is the product of its row's
// and its column's.
struct MixtureSide {
  const double* precision_roots = nullptr;  // square roots
  const double* odds = nullptr;             // prior odds of an outlier
  double* outliers = nullptr;               // accumulates the posterior outlier probabilities
  double* log_likelihood_bounds = nullptr;  // accumulates lower bounds; on one side only

  [[nodiscard]] MixtureSide offset_by(Index first) const {
    return {
        precision_roots + first, odds + first, outliers + first,
        log_likelihood_bounds == nullptr ? log_likelihood_bounds : log_likelihood_bounds + first};
  }
};

// A two-component mixture: each cell is an inlier centred on z, or an outlier centred on 0.
struct MixtureTile {
  Input values;    // NaN where missing
  Output means;    // E[z]; on exit, the standardized leave-one-out residual, or 0
  Output squares;  // E[z^2]; on exit, the posterior outlier probability
  Output weights;  // on entry, the weights that z was fitted with
  MixtureSide rows;
  MixtureSide columns;
  double outlier_scale = 1;
};

// Cells with explicit weights, which are multiplied by the row and column precisions.
struct WeightedTile {
  Input values;  // NaN where missing
  Input weights;
  const double* rows = nullptr;
  const double* columns = nullptr;
  Output powers[3];  // output: the scaled weights times 1, x and x^2
};

struct ScanSums {
  double squares = 0;
  double max_magnitude = 0;
  double missing = 0;

  ScanSums& operator+=(const ScanSums& other) {
    squares += other.squares;
    max_magnitude = other.max_magnitude > max_magnitude ? other.max_magnitude : max_magnitude;
    missing += other.missing;
    return *this;
  }
};

// For each row: minimise x' (G + diag(ridge)) x / 2 - b' x + sum(lasso * |x|).
struct RowProblems {
  Input gram;                         // a packed G per row, or one row for all
  Input right_side;                   // b
  Output solution;                    // the starting point on entry
  const double* ridge = nullptr;      // per column
  Input lasso;                        // the number of leading columns constrained to be >= 0
  Index nonnegative = 0;              // the leading columns that may not go below 0
  Output covariance;                  // optional: packed inverses, shaped like `gram`; may alias it
  double* log_determinant = nullptr;  // with `covariance`: receives the sum over its rows
  void (*check_interrupt)() = nullptr;  // optional: called for each column of a factorization
};

// The cells of one row of a sparse tensor. Cell c represents the product over t of row
// indices[t][c] of tables[t]. Tables are row-major, and `width` is a multiple of a cache line.
// Their rows miss the cache, so they are prefetched: `indices` must be readable this many cells
// past the last.
constexpr Index kGatherPrefetchDistance = 16;
template <typename Scalar>
struct Gather {
  const Scalar* const* tables = nullptr;
  const int* const* indices = nullptr;
  Index table_count = 0;
  Index width = 0;
  Index first = 0;
  Index count = 0;
};

// The kernels that exist in both precisions.
template <typename Scalar>
struct ProductKernels {
  using Operand = Panel<const Scalar>;

  void (*multiply)(Operand x, Operand f, Panel<Scalar> out, Product product);
  void (*multiply_transposed)(Operand x, Operand f, Panel<Scalar> out);  // out += x' f
  void (*gather_dot)(const Gather<Scalar>& cells, const Scalar* row, double* out);
  // Each coefficient is multiplied by `scale`, so that it need not be in the range of `Scalar`.
  void (*gather_sum)(const Gather<Scalar>& cells, const double* coefficients, double scale,
                     double* out);
};

struct Kernels : ProductKernels<double> {
  ProductKernels<float> single;
  const char* name;
  void (*add_products)(const double* a, const double* b, Index count, double* sums);
  void (*convert_integers)(Panel<const int> x, Output out);
  void (*convert_to_single)(Input x, double scale, Panel<float> out);
  void (*convert_to_double)(Panel<const float> x, Output out);
  ScanSums (*scan_values)(Input x, double scale);
  CellSums (*apply_rule)(const CellRule& rule, const CellTile& tile);
  CellSums (*impute_cells)(const ImputedTile& tile);
  // Returns the sum over cells of the outlier probability times 1 / (1 + (x / outlier_scale)^2).
  double (*classify_outliers)(const MixtureTile& tile);
  void (*apply_weights)(const WeightedTile& tile);
  void (*solve_rows)(const RowProblems& problems);

  template <typename Scalar>
  [[nodiscard]] const ProductKernels<Scalar>& get_products() const {
    if constexpr (std::is_same_v<Scalar, float>) {
      return single;
    } else {
      return *this;
    }
  }
};

// The kernel paths that this CPU supports, fastest first.
const std::vector<const Kernels*>& get_available_kernels();
const Kernels& get_kernels();
// For tests and benchmarks. Returns false if `name` is not a supported path.
bool select_kernels(const std::string& name);

}  // namespace rankfold

#endif
