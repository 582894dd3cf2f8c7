#ifndef RANKFOLD_SOLVERS_ACCELERATOR_H
#define RANKFOLD_SOLVERS_ACCELERATOR_H

#include <optional>

#include "tensor/products.h"

namespace rankfold {

// Anderson acceleration of a fixed-point iteration, with a fallback to momentum along the last step
// where it fails, as on a plateau. The caller evaluates the objective at each proposal, and calls
// `reject_proposal` if it is worse.
class Accelerator {
 public:
  // `image` is the result of one unaccelerated sweep from `point`. A change in size resets the
  // history.
  std::optional<arma::vec> propose_point(const arma::vec& point, const arma::vec& image);
  void reject_proposal();

 private:
  enum class Method { anderson, momentum };

  // Returns the slot that holds the new differences.
  Index record_differences(const arma::vec& point, const arma::vec& image);
  // The least-squares coefficients of the stored image differences, which are subtracted from the
  // image.
  [[nodiscard]] arma::mat solve_anderson_coefficients(const arma::vec& projections) const;

  Method method_ = Method::anderson;
  Index difference_count_ = 0;  // stored since the last restart
  Index streak_ = 0;            // proposals since the last rejection
  arma::vec last_image_;
  arma::mat latest_;  // the last step, and its difference from the previous step
  arma::mat image_changes_;
  arma::mat step_changes_;
  arma::mat gram_;
};

}  // namespace rankfold

#endif
