#ifndef RANKFOLD_MODELS_GMMM_ALTERNATING_SOLVER_H
#define RANKFOLD_MODELS_GMMM_ALTERNATING_SOLVER_H

// Block coordinate descent over the modes, with Anderson acceleration, for a fixed set of
// components. Under the evidence it is coordinate ascent variational inference.

#include <optional>

#include "models/gmmm/equations.h"
#include "models/gmmm/fit.h"
#include "solvers/accelerator.h"
#include "support/monitor.h"

namespace rankfold::gmmm {

class AlternatingSolver {
 public:
  // With `only_mode`, all other parameters are fixed, which scores new rows.
  AlternatingSolver(const Problem& problem, State& state, const Options& options,
                    std::optional<Index> only_mode = {});

  // Sweeps until `monitor` stops. After the first sweep the objective never increases.
  void run(Monitor& monitor);
  [[nodiscard]] double objective() const { return objective_; }
  // A block's loss as a quadratic in its weights, at the current state.
  [[nodiscard]] Quadratic build_weight_quadratic(Index block) const;

 private:
  double evaluate_objective();
  double compute_block_loss(Index block);
  [[nodiscard]] bool is_expansion_sweep() const;
  void run_sweep();
  void run_backtracking_sweep();
  void extrapolate(const arma::vec& point);

  const Problem& problem_;
  State& state_;
  const Options& options_;
  bool scoring_;
  std::vector<Index> mode_order_;       // the update order in a sweep
  std::vector<Index> first_positions_;  // per block, the dimension updated first
  std::vector<Index> last_positions_;   // per block, the dimension updated last
  // For `first_positions_`. Built with the objective, and reused by the next sweep.
  std::vector<NormalEquations> equations_;
  std::vector<Workspace> workspaces_;
  Accelerator accelerator_;
  double objective_ = 0;
  double step_ = 1;
  Index sweep_count_ = 0;
};

}  // namespace rankfold::gmmm

#endif
