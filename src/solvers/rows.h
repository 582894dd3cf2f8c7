#ifndef RANKFOLD_SOLVERS_ROWS_H
#define RANKFOLD_SOLVERS_ROWS_H

// Solving a factor matrix from its rows' normal equations.

#include "tensor/products.h"

namespace rankfold {

struct RowPenalty {
  arma::vec ridge;        // per column
  arma::mat lasso = {};   // empty, one row for all, or one per row
  Index nonnegative = 0;  // the number of leading columns constrained to be >= 0

  static RowPenalty create_uniform(Index columns, double ridge) {
    return {arma::vec(columns, arma::fill::value(ridge))};
  }
};

// Minimises each row's quadratic, from the point in `solution`. `gram` has one packed matrix per
// row, or one for all. If `covariance` is given it receives the inverses, and the result is the
// sum of their log determinants.
double solve_rows(Input gram, Input right_side, const RowPenalty& penalty, arma::mat& solution,
                  Output covariance = {});

// Inverts a positive definite `matrix`. `log_determinant` receives that of the inverse.
arma::mat invert_matrix(const arma::mat& matrix, double* log_determinant = nullptr);

}  // namespace rankfold

#endif
