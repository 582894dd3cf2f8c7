#ifndef RANKFOLD_MODELS_GMMM_HIGH_MISSING_ROWS_H
#define RANKFOLD_MODELS_GMMM_HIGH_MISSING_ROWS_H

// The rows of a mode with too many missing cells for a pooled block's shared Gram matrix. With it
// they would converge slowly, and spurious components would fit their residuals meanwhile. So their
// means are solved with exact per-row Gram matrices.

#include "models/gmmm/equations.h"

namespace rankfold::gmmm {

class HighMissingRows {
 public:
  // `targets` are the indices of the block's columns among the mode's.
  void add(const Block& block, const Noise& noise, const BlockView& view,
           const NormalEquations& equations, const arma::uvec& targets);
  [[nodiscard]] const arma::uvec& rows() const { return rows_; }
  // Converts the pooled equations of `rows()` to per-row equations with the same gradient at
  // `means`.
  void correct_equations(const arma::mat& means, arma::mat& gram, arma::mat& right_side) const;

 private:
  struct GramCorrection {
    arma::uvec rows;
    arma::uvec targets;
    arma::mat packed;
  };

  std::vector<GramCorrection> corrections_;
  arma::uvec rows_;
};

}  // namespace rankfold::gmmm

#endif
