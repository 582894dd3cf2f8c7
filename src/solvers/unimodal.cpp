#include "solvers/unimodal.h"

#include <algorithm>
#include <vector>

namespace rankfold {
namespace {

// Weighted isotonic regression by pooling adjacent violators, on every prefix of the values.
class PrefixIsotonicRegression {
 public:
  PrefixIsotonicRegression(const arma::vec& values, const arma::vec& weights, double lower_bound)
      : lower_bound_(lower_bound),
        gains_(values.n_elem + 1, arma::fill::zeros),
        pools_(values.n_elem) {
    for (Index end = 0; end < values.n_elem; ++end) {
      Pool pool{end, weights[end], values[end]};
      while (pool.first > 0 && pools_[pool.first - 1].mean >= pool.mean) {
        const Pool& before = pools_[pool.first - 1];
        const double weight = before.weight + pool.weight;
        pool = {before.first, weight,
                (before.weight * before.mean + pool.weight * pool.mean) / weight};
      }
      pools_[end] = pool;
      const double level = std::max(pool.mean, lower_bound_);
      gains_[end + 1] = gains_[pool.first] + pool.weight * level * (2 * pool.mean - level);
    }
  }

  // For each length, the sum of squares that the fit to that prefix explains.
  [[nodiscard]] const arma::vec& gains() const { return gains_; }

  [[nodiscard]] arma::vec get_fitted_values(Index length) const {
    arma::vec levels(length);
    for (Index end = length; end > 0; end = pools_[end - 1].first) {
      levels.subvec(pools_[end - 1].first, end - 1)
          .fill(std::max(pools_[end - 1].mean, lower_bound_));
    }
    return levels;
  }

 private:
  struct Pool {
    Index first;
    double weight;
    double mean;
  };

  double lower_bound_;
  arma::vec gains_;
  std::vector<Pool> pools_;  // the last pool of each prefix
};

}  // namespace

arma::vec fit_unimodal_regression(const arma::vec& values, const arma::vec& weights,
                                  double lower_bound) {
  const PrefixIsotonicRegression increasing(values, weights, lower_bound);
  const PrefixIsotonicRegression decreasing(arma::reverse(values), arma::reverse(weights),
                                            lower_bound);
  const Index peak = arma::vec(increasing.gains() + arma::reverse(decreasing.gains())).index_max();
  return arma::join_cols(increasing.get_fitted_values(peak),
                         arma::reverse(decreasing.get_fitted_values(values.n_elem - peak)));
}

}  // namespace rankfold
