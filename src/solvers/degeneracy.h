#ifndef RANKFOLD_SOLVERS_DEGENERACY_H
#define RANKFOLD_SOLVERS_DEGENERACY_H

// Detects CP degeneracy: if no best approximation of a rank exists, components diverge and cancel.

#include <vector>

#include "support/monitor.h"
#include "tensor/kruskal.h"

namespace rankfold {

class DegeneracyDetector {
 public:
  // Call after each sweep with the inner products of the components, as full tensors.
  void record_inner_products(const arma::mat& inner_products);
  // Whether further sweeps would only increase the norms of the cancelling components.
  [[nodiscard]] bool should_stop(const Monitor& monitor) const;
  // The cancelling components; empty if the fit is not degenerate.
  [[nodiscard]] arma::uvec find_diverging_components(const Monitor& monitor) const;

 private:
  [[nodiscard]] bool is_cancellation_increasing() const;

  // Per sweep, the maximum over groups of near-parallel components of the sum of squared norms
  // divided by the squared norm of the sum.
  std::vector<double> cancellation_;
  arma::uvec worst_group_;
};

}  // namespace rankfold

#endif
