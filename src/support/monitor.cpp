#include "support/monitor.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <stdexcept>
#include <utility>

namespace rankfold {
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds kHookInterval{25};
// `resolution` is the rounding error of one term, and an objective is a sum of many.
constexpr double kRoundingMargin = 1e3;

// Raw pointers only: under MinGW, a thread_local with a destructor can crash at thread exit.
thread_local HookScope* current_hook = nullptr;
thread_local const std::atomic<bool>* current_cancelled = nullptr;

}  // namespace

HookScope::HookScope(std::function<void(const Progress&)> hook)
    : hook_(std::move(hook)),
      previous_(std::exchange(current_hook, this)),
      next_poll_time_(Clock::now() + kHookInterval) {}

HookScope::~HookScope() { current_hook = previous_; }

void HookScope::poll() {
  if (Clock::now() < next_poll_time_) return;
  next_poll_time_ = Clock::now() + kHookInterval;
  hook_({std::exchange(progress_.sweeps, 0), progress_.objective});
}

CancelScope::CancelScope(const std::atomic<bool>& cancelled) { current_cancelled = &cancelled; }

CancelScope::~CancelScope() { current_cancelled = nullptr; }

void check_interrupt() {
  if (current_cancelled != nullptr && *current_cancelled) throw std::runtime_error("cancelled");
  if (current_hook != nullptr) current_hook->poll();
}

// The data has a norm of about 1, whose rounding error remains however small the loss is.
void Monitor::record_objective(double objective, double resolution) {
  record_descent(objective, resolution, std::abs(objective), kRoundingMargin * kRoundingError);
}

// These objectives are far above 1, or sum absolute residuals instead of their squares.
void Monitor::record_scaled_objective(double objective, double scale) {
  record_descent(objective, 4e-15 * std::abs(objective), scale, std::sqrt(kRoundingError));
}

void Monitor::record_descent(double objective, double resolution, double scale,
                             double min_rounding) {
  const double decrease = trace_.empty() ? HUGE_VAL : trace_.back() - objective;
  const double rounding = std::max(
      kRoundingMargin * std::max(resolution, kRoundingError * std::abs(objective)), min_rounding);
  if (-decrease <= rounding) {
    return record_change(objective, decrease <= resolution ? 0 : decrease / scale);
  }
  // An increase never counts as convergence. One within the tolerance is no reason to stop either.
  record_change(objective, HUGE_VAL);
  if (stopping_.tolerance > 0 && -decrease / scale >= stopping_.tolerance)
    status_ = Status::increased;
}

void Monitor::record_change(double objective, double change) {
  if (!std::isfinite(objective)) throw std::range_error("the objective is not finite");
  trace_.push_back(objective);
  if (stopping_.tolerance > 0 && change < stopping_.tolerance) status_ = Status::converged;
  if (current_hook != nullptr && role_ == Role::outer) current_hook->count_sweep(objective);
  check_interrupt();
}

}  // namespace rankfold
