#ifndef RANKFOLD_MODELS_GMMM_REFINER_H
#define RANKFOLD_MODELS_GMMM_REFINER_H

// Iterates a state with a fixed structure until its objective is accurate enough for comparison.

#include "models/gmmm/fit.h"
#include "models/gmmm/moves.h"

namespace rankfold::gmmm {

class Refiner {
 public:
  Refiner(const Problem& problem, const Options& options) : problem_(problem), options_(options) {}

  struct Outcome {
    bool has_pruned = false;
    double objective = 0;                   // the solver's
    std::optional<double> correction = {};  // to the ELBO of the resulting state, if it is known
  };

  // Runs the solver, and then prunes.
  Outcome refine(State& state, Monitor& monitor, Pruning pruning) const;
  // The objective after a run: the penalized likelihood's, or the negative log evidence.
  [[nodiscard]] double compute_objective(const State& state, const Outcome& outcome) const;
  // Refines in stages and returns the objective, or HUGE_VAL as soon as it cannot fall below
  // `cutoff`.
  double converge(State& state, double cutoff = HUGE_VAL) const;
  // Estimates the negative binomial sizes, which takes too many passes to do in every sweep.
  // Returns whether they changed.
  bool fit_count_sizes(State& state) const;
  // The same, and converges again if they did. Takes the current `objective` and returns the new
  // one.
  double update_count_sizes(State& state, double objective) const;

 private:
  void enforce_block_rank_limits(State& state) const;

  const Problem& problem_;
  const Options& options_;
};

}  // namespace rankfold::gmmm

#endif
