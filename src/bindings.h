#ifndef RANKFOLD_BINDINGS_H
#define RANKFOLD_BINDINGS_H

// Conversions between R's objects and the core's.

#include <memory>

#include "bindings_objects.h"
#include "solvers/constraints.h"
#include "solvers/noise.h"
#include "support/monitor.h"
#include "support/threads.h"
#include "tensor/cells.h"

namespace rankfold {

// The threads and the interrupt hook of one call from R. `control` is from `new_control()`.
class CallScope {
 public:
  explicit CallScope(SexpView control);

 private:
  HookScope hook_;
  ThreadTeam team_;
};

// Views `cells`, a list from `as_cells()`, which must outlive the result.
std::unique_ptr<Cells> view_cells(SexpView cells);
// Views `mask`, a list from `as_core_mask()`.
std::unique_ptr<Cells> view_mask(SexpView mask);
Panel<const int> view_positions(SexpView matrix);
Dimensions as_dimensions(SexpView lengths);
std::vector<arma::uvec> as_index_lists(SexpView list);
// One rule per element of the vectors in `list`, which is from `cell_rules()`.
std::vector<CellRule> as_rules(SexpView list);
// From and to the lists of `R/noise.R`.
Noise as_noise(SexpView list);
ProtectedSexp wrap_noise(const Noise& noise);
// From the list that `core_constraints()` makes.
std::vector<ModeConstraint> as_constraints(SexpView list);
StoppingRule as_stopping(SexpView options);
ProtectedSexp wrap_status(Status status);

template <typename Enum>
Enum as_enum(std::string_view name, std::initializer_list<std::pair<const char*, Enum>> choices) {
  for (const auto& [spelling, value] : choices) {
    if (name == spelling) return value;
  }
  throw std::invalid_argument("unknown enum value: " + std::string(name));
}

}  // namespace rankfold

#endif
