#include "models/rpmtf/fit.h"

namespace rankfold {

TriFactors balance_tri_factors(const SingularTriplets& model, const LaplaceOptions& options) {
  const auto compute_column_scales = [&](double ridge) -> arma::rowvec {
    return arma::pow(model.values.t(), 1.0 / 3) *
           (ridge > 0 ? std::sqrt(options.penalty_weight() / ridge) : 1);
  };
  return {model.left.each_row() % compute_column_scales(options.ridge_u),
          arma::diagmat(compute_column_scales(options.ridge_s)),
          model.right.each_row() % compute_column_scales(options.ridge_v)};
}

Pass create_reweighting_pass(double width, Sums sums) {
  return {{{Loss::absolute, 1, 1, width}}, sums};
}

LaplaceResult fit_laplace_model(const DenseCells& data, const TriFactors& start,
                                const LaplaceOptions& options) {
  if (options.method == LaplaceMethod::em) return run_conditional_em(data, start, options);
  SingularTriplets model = compute_product_svd(compute_product(start.u, start.s), start.v);
  if (options.method == LaplaceMethod::automatic)
    return run_balanced_em(data, std::move(model), options);
  LaplaceOptions point_options = options;
  point_options.stopping = {100, 1e-5};
  return run_variational_bayes(data, run_balanced_em(data, std::move(model), point_options),
                               options);
}

}  // namespace rankfold
