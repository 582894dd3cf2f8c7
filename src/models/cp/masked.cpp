// The terms of weighted least squares that do not depend on the data, from the mask alone.

#include "models/cp/als.h"

namespace rankfold {

arma::mat CpAlsSolver::compute_masked_grams(Index mode) {
  Factors products(data_.order());
  for (Index other = 0; other < products.size(); ++other) {
    if (other != mode) products[other] = compute_packed_products(model_.factors[other]);
  }
  return options_.observed_mask->compute_mttkrp(products, mode, mask_workspace_);
}

// The weighted sum of the model's squares. `masked_grams_` must be those of `mode`.
double CpAlsSolver::compute_masked_model_squares(Index mode) const {
  arma::mat products = masked_grams_.n_rows == 1 ? arma::mat(pack_symmetric(grams_[mode]))
                                                 : compute_packed_products(model_.factors[mode]);
  products %= masked_grams_;
  return arma::accu(compute_product(products, get_packed_multiplicities(model_.rank()).t()));
}

// The weighted model, contracted with `terms` in the other modes.
arma::mat CpAlsSolver::contract_masked_model(const Factors& terms, Index mode) {
  const Index rank = model_.rank();
  const Index term_count = terms[mode == 0 ? 1 : 0].n_cols;
  Factors products(data_.order());
  for (Index other = 0; other < products.size(); ++other) {
    if (other == mode) continue;
    products[other] =
        arma::repmat(model_.factors[other], 1, term_count) % arma::repelem(terms[other], 1, rank);
  }
  const arma::mat sums = options_.observed_mask->compute_mttkrp(products, mode, mask_workspace_);
  arma::mat weighted = arma::repmat(model_.factors[mode], 1, term_count);
  sums.n_rows == 1 ? void(weighted.each_row() %= sums) : void(weighted %= sums);
  return compute_product(weighted, arma::repelem(arma::eye(term_count, term_count), rank, 1));
}

}  // namespace rankfold
