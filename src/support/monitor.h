#ifndef RANKFOLD_SUPPORT_MONITOR_H
#define RANKFOLD_SUPPORT_MONITOR_H

#include <atomic>
#include <chrono>
#include <functional>
#include <vector>

#include "support/index.h"

namespace rankfold {

struct Progress {
  Index sweeps = 0;
  double objective = 0;
};

// Within this scope, `check_interrupt` on this thread calls `hook` every 25 ms at most. The hook
// reports progress, and throws to cancel the computation.
class HookScope {
 public:
  explicit HookScope(std::function<void(const Progress&)> hook);
  ~HookScope();
  HookScope(const HookScope&) = delete;
  HookScope& operator=(const HookScope&) = delete;

  // Calls the hook if the polling interval has elapsed.
  void poll();
  void count_sweep(double objective) { progress_ = {progress_.sweeps + 1, objective}; }

 private:
  std::function<void(const Progress&)> hook_;
  HookScope* previous_;
  std::chrono::steady_clock::time_point next_poll_time_;
  Progress progress_;
};

// Within this scope, `check_interrupt` on this worker thread throws once `cancelled` is set.
class CancelScope {
 public:
  explicit CancelScope(const std::atomic<bool>& cancelled);
  ~CancelScope();
  CancelScope(const CancelScope&) = delete;
  CancelScope& operator=(const CancelScope&) = delete;
};

void check_interrupt();

// The rounding error of an objective of magnitude 1.
constexpr double kRoundingError = 1e-15;
// A loss computed from Gram matrices is a difference of large terms. Below this fraction of their
// magnitude it suffers catastrophic cancellation, and is computed from the residuals instead.
constexpr double kCancellationThreshold = 1e-7;

struct StoppingRule {
  Index max_sweeps = 1000;
  double tolerance = 1e-9;  // on the relative change; 0 runs exactly `max_sweeps`
};

// The reason that an iteration stopped.
enum class Status {
  max_iter,   // the tolerance was not met
  converged,  // the tolerance was met
  increased,  // the objective of a descent method increased beyond rounding and the tolerance
};

// The convergence monitor of one run: records the trace, applies the stopping rule, and checks for
// user interrupts.
class Monitor {
 public:
  // The steps and the objective of an inner iteration are excluded from progress reports.
  enum class Role { outer, inner };

  explicit Monitor(const StoppingRule& stopping, Role role = Role::outer)
      : stopping_(stopping), role_(role) {}

  [[nodiscard]] bool is_running() const {
    return !has_stopped_early() && sweep_count() < stopping_.max_sweeps;
  }
  [[nodiscard]] bool has_stopped_early() const { return status_ != Status::max_iter; }
  [[nodiscard]] Status status() const { return status_; }
  [[nodiscard]] Index sweep_count() const { return trace_.size(); }
  [[nodiscard]] const std::vector<double>& trace() const { return trace_; }

  // Records a sweep of a descent method. `resolution` is the rounding error of `objective`.
  void record_objective(double objective, double resolution = 0);
  // As `record_objective`, with the change relative to `scale`, since outliers can dominate
  // `objective`.
  void record_scaled_objective(double objective, double scale);
  // Records a sweep of a method that computes its relative `change` itself.
  void record_change(double objective, double change);

 private:
  void record_descent(double objective, double resolution, double scale, double min_rounding);

  StoppingRule stopping_;
  Role role_;
  std::vector<double> trace_;
  Status status_ = Status::max_iter;
};

}  // namespace rankfold

#endif
