// The kernels against plain loops, without R, so that they can be tested on other processors.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <limits>
#include <vector>

#include "kernels/kernels.h"

namespace {

using namespace rankfold;

int passed = 0;
int failed = 0;

void expect_close(const char* what, double actual, double expected, double tolerance = 1e-10) {
  const bool close = std::abs(actual - expected) <= tolerance * (1 + std::abs(expected));
  if (!close) std::printf("%s: %.17g, not %.17g\n", what, actual, expected);
  ++(close ? passed : failed);
}

struct Matrix {
  Matrix(Index rows, Index columns, double size = 1)
      : rows(rows), columns(columns), values(rows * columns) {
    static double phase = 0;
    for (double& value : values) value = size * std::sin(phase += 1 + std::fmod(phase, 1.7));
  }
  double& operator()(Index row, Index column) { return values[row + column * rows]; }
  Output out() { return {values.data(), rows, columns, rows}; }
  Input in() { return out().as_const(); }

  Index rows;
  Index columns;
  std::vector<double> values;
};

template <typename Term>
double sum(Index count, const Term& term) {
  double total = 0;
  for (Index index = 0; index < count; ++index) total += term(index);
  return total;
}

// The values of a `Matrix` in the precision of `Scalar`.
template <typename Scalar>
struct Converted {
  explicit Converted(const Matrix& x)
      : values(x.values.begin(), x.values.end()), out{values.data(), x.rows, x.columns, x.rows} {}
  double operator()(Index row, Index column) const { return out.column(column)[row]; }
  [[nodiscard]] Panel<const Scalar> in() const { return out.as_const(); }

  std::vector<Scalar> values;
  Panel<Scalar> out;
};

template <typename Scalar>
constexpr double kTolerance = 500 * std::numeric_limits<Scalar>::epsilon();

template <typename Scalar>
void test_products(const ProductKernels<Scalar>& path, Index rows, Index columns, Index rank) {
  const Converted<Scalar> x({rows, columns}), right({columns, rank}), left({rows, rank});
  const Converted<Scalar> product({rows, rank, 0}), cross({columns, rank, 0}),
      outer({rows, columns});
  path.multiply(x.in(), right.in(), product.out, Product::add);
  path.multiply_transposed(x.in(), left.in(), cross.out);
  path.multiply(left.in(), right.in(), outer.out, Product::assign_transposed);
  for (Index step = 0; step < rows + columns + rank; ++step) {
    const Index i = step % rows, j = step % columns, r = step % rank;
    expect_close("multiply", product(i, r),
                 sum(columns, [&](Index k) { return x(i, k) * right(k, r); }), kTolerance<Scalar>);
    expect_close("cross", cross(j, r), sum(rows, [&](Index k) { return x(k, j) * left(k, r); }),
                 kTolerance<Scalar>);
    expect_close("outer", outer(i, j), sum(rank, [&](Index k) { return left(i, k) * right(j, k); }),
                 kTolerance<Scalar>);
  }
}

void test_conversions(const Kernels& path, Index rows) {
  Matrix x(rows, 2), restored(rows, 2);
  x(0, 1) = kMinSingleMagnitude / 4;
  const Converted<float> singles({rows, 2});
  path.convert_to_single(x.in(), 2, singles.out);
  path.convert_to_double(singles.in(), restored.out());
  for (Index row = 0; row < rows; ++row)
    expect_close("converted", restored(row, 0), static_cast<float>(2 * x(row, 0)), 0);
  expect_close("flushed", restored(0, 1), 0, 0);
}

void test_losses(const Kernels& path, Index cells) {
  std::vector<int> counts(cells, 2);
  counts[0] = std::numeric_limits<int>::min();
  Matrix x(cells, 1), z(cells, 1, 20);
  path.convert_integers({counts.data(), cells, 1, cells}, x.out());
  expect_close("missing", path.scan_values(x.in(), 1).missing, 1);
  const auto check = [&](const char* what, Loss loss, double (*plain)(double)) {
    Matrix response = z;
    CellTile tile;
    tile.values = x.in();
    tile.response = response.out();
    expect_close(what, path.apply_rule({loss, 1, 3, 1e-12}, tile).loss,
                 sum(cells - 1, [&](Index cell) { return plain(z(cell + 1, 0)); }));
  };
  check("gaussian", Loss::gaussian, [](double link) { return (2 - link) * (2 - link) / 2; });
  check("absolute", Loss::absolute, [](double link) { return std::abs(2 - link); });
  check("poisson", Loss::poisson, [](double link) { return std::exp(link) - 2 * link; });
  check("binomial", Loss::binomial,
        [](double link) { return 3 * std::log1p(std::exp(link)) - 2 * link; });
}

void test_imputation(const Kernels& path, Index rows, Index rank) {
  Matrix x(rows, 6), left(rows, rank), right(6, rank), filled(rows, 6);
  x(0, 5) = std::numeric_limits<double>::quiet_NaN();
  const auto model = [&](Index cell) {
    return sum(rank, [&](Index k) { return left(cell % rows, k) * right(cell / rows, k); });
  };
  const double loss = path.impute_cells({x.in(), 1, left.in(), right.in(), filled.out()}).loss;
  expect_close("imputed", filled(0, 5), model(5 * rows));
  expect_close("kept", filled(rows - 1, 3), x(rows - 1, 3));
  expect_close("imputed loss", loss, sum(6 * rows, [&](Index cell) {
                 return std::pow(filled.values[cell] - model(cell), 2) / 2;
               }));
}

// The gradient is 0 where a variable is free, and points inwards where it is held at 0.
void test_row_solves(const Kernels& path, Index rows, Index order, Index nonnegative) {
  Matrix gram(rows, get_packed_size(order)), right_side(rows, order), solution(rows, order);
  const std::vector<double> ridge(order, static_cast<double>(order + 1));
  RowProblems problems;
  problems.gram = gram.in();
  problems.right_side = right_side.in();
  problems.solution = solution.out();
  problems.ridge = ridge.data();
  problems.nonnegative = nonnegative;
  path.solve_rows(problems);
  for (Index row = 0; row < rows; ++row) {
    for (Index a = 0; a < order; ++a) {
      const double gradient =
          ridge[a] * solution(row, a) - right_side(row, a) +
          sum(order, [&](Index b) { return gram(row, get_packed_index(a, b)) * solution(row, b); });
      expect_close("row solve", a < nonnegative ? std::min(gradient, solution(row, a)) : gradient,
                   0);
    }
  }
}

// With weights of 0, each cell is classified by its prediction alone.
void test_mixture(const Kernels& path, Index rows) {
  Matrix x(rows, 1, 8), z(rows, 1), weights(rows, 1, 0), squares(rows, 1, 0);
  path.add_products(z.values.data(), z.values.data(), rows, squares.values.data());
  const std::vector<double> ones(rows, 1);
  std::vector<double> outliers(rows + 1, 0);
  double bound = 0;
  Matrix residuals = z;
  path.classify_outliers({x.in(),
                          residuals.out(),
                          squares.out(),
                          weights.out(),
                          {ones.data(), ones.data(), outliers.data()},
                          {ones.data(), ones.data(), &outliers[rows], &bound},
                          3});
  const auto regular = [&](Index row) {
    return 0.3923531628400783 * std::pow(1 + std::pow(x(row, 0) - z(row, 0), 2) / 15, -8);
  };
  const auto outlying = [&](Index row) {
    const double closeness = 1 / (1 + x(row, 0) * x(row, 0) / 9);
    return closeness * (1.9 - 1.8 * closeness) / (3 * std::acos(-1));
  };
  expect_close("bound", bound,
               sum(rows, [&](Index row) { return std::log((regular(row) + outlying(row)) / 2); }));
  expect_close("outliers", outliers[rows],
               sum(rows, [&](Index row) { return 1 / (1 + regular(row) / outlying(row)); }), 1e-4);

  Matrix powers(rows, 3);
  const Output out = powers.out();
  path.apply_weights({x.in(),
                      weights.in(),
                      z.values.data(),
                      ones.data(),
                      {out.column_range(0, 1), out.column_range(1, 1), out.column_range(2, 1)}});
  const Index last = rows - 1;
  expect_close("weigh", powers(last, 2), weights(last, 0) * z(last, 0) * x(last, 0) * x(last, 0));
}

template <typename Scalar>
void test_gathers(const ProductKernels<Scalar>& path, Index count, Index line_count) {
  const Index width = line_count * kCacheLineOf<Scalar>;
  const Converted<Scalar> table({width, 5}), row({width, 1});
  Matrix coefficients(count, 1), dots(count, 1), sums(width, 1, 0);
  std::vector<int> levels(count + kGatherPrefetchDistance);
  for (Index cell = 0; cell < count; ++cell) levels[cell] = static_cast<int>((cell * cell + 4) % 5);
  const Scalar* tables = table.values.data();
  const int* indices = levels.data();
  const Gather<Scalar> cells{&tables, &indices, 1, width, 0, count};
  path.gather_dot(cells, row.values.data(), dots.values.data());
  path.gather_sum(cells, coefficients.values.data(), 3, sums.values.data());
  expect_close("gather_dot", dots(count - 1, 0),
               sum(width, [&](Index k) { return table(k, levels[count - 1]) * row(k, 0); }),
               kTolerance<Scalar>);
  expect_close(
      "gather_sum", sums(width - 1, 0),
      sum(count,
          [&](Index cell) { return 3 * table(width - 1, levels[cell]) * coefficients(cell, 0); }),
      kTolerance<Scalar>);
}

}  // namespace

int main() {
  for (const Kernels* path : get_available_kernels()) {
    for (const Index rows : {1, 7, 33, 300}) {
      for (const Index rank : {1, 5, 13}) {
        test_products<double>(*path, rows, 37, rank);
        test_products(path->single, rows, 37, rank);
        test_row_solves(*path, rows, rank, 0);
        test_row_solves(*path, rows, rank, rank);
        test_imputation(*path, rows, rank);
        test_gathers<double>(*path, rows, rank);
        test_gathers(path->single, rows, rank);
      }
      test_conversions(*path, rows);
      test_losses(*path, rows);
      test_mixture(*path, std::min(rows, kMaxTileHeight));
    }
  }
  std::printf("kernels: %d passed, %d failed\n", passed, failed);
  return failed == 0 ? 0 : 1;
}
