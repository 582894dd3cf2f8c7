#include "bindings.h"

#include "tensor/broadcast.h"
#include "tensor/permuted.h"
#include "tensor/sparse.h"

namespace rankfold {
namespace {

std::function<void(const Progress&)> make_hook(SexpView report) {
  return [report](const Progress& progress) {
    call_r_api(R_CheckUserInterrupt);
    if (report.is_null() || progress.sweeps == 0) return;
    const ProtectedSexp sweeps(static_cast<double>(progress.sweeps));
    const ProtectedSexp objective(progress.objective);
    call_r_api([&] {
      Rf_eval(PROTECT(Rf_lang3(report.object(), sweeps, objective)), R_GlobalEnv);
      UNPROTECT(1);
    });
  };
}

std::unique_ptr<Cells> view_unscaled(SexpView cells) {
  const Dimensions dimensions = as_dimensions(cells["dim"]);
  const SexpView values = cells["values"];
  const double* weights = cells["weights"].doubles();
  if (!cells["positions"].is_null()) {
    const StoredCells stored{view_positions(cells["positions"]), values.doubles(), weights};
    return std::make_unique<SparseCells>(
        dimensions, stored,
        as_enum<Absent>(cells["absent"].as_string(),
                        {{"zero", Absent::zero}, {"missing", Absent::missing}}));
  }
  auto dense = values.is_double()
                   ? std::make_unique<DenseCells>(dimensions, values.doubles(), weights)
                   : std::make_unique<DenseCells>(dimensions, values.integers(), weights);
  dense->set_offsets(cells["offsets"].doubles());
  return dense;
}

}  // namespace

CallScope::CallScope(SexpView control)
    : hook_(make_hook(control["report"])), team_(control["threads"].as_count()) {}

std::unique_ptr<Cells> view_cells(SexpView cells) {
  std::unique_ptr<Cells> view = view_unscaled(cells);
  view->set_scale(cells["scale"].as_double());
  if (cells["stored_modes"].is_null()) return view;
  return std::make_unique<PermutedCells>(std::move(view), cells["stored_modes"].as_indices());
}

std::unique_ptr<Cells> view_mask(SexpView mask) {
  return std::make_unique<BroadcastCells>(
      as_index_lists(mask["pattern"]["levels"]), view_cells(mask["pattern"]),
      mask["exceptions"].is_null() ? nullptr : view_cells(mask["exceptions"]));
}

Panel<const int> view_positions(SexpView matrix) {
  return {matrix.integers(), matrix.rows(), matrix.columns(), matrix.rows()};
}

Dimensions as_dimensions(SexpView lengths) {
  return arma::conv_to<Dimensions>::from(lengths.as_vector());
}

std::vector<arma::uvec> as_index_lists(SexpView list) {
  std::vector<arma::uvec> lists;
  for (const SexpView indices : list.as_list()) lists.push_back(indices.as_indices());
  return lists;
}

std::vector<CellRule> as_rules(SexpView list) {
  const SexpView losses = list["loss"];
  const SexpView constants = list["constant"];
  const SexpView precisions = list["is_single_precision"];
  const arma::vec sizes = list["size"].as_vector();
  const arma::vec widths = list["width"].as_vector();
  const std::vector<SexpView> bounds = list["bounds"].as_list();
  std::vector<CellRule> rules(losses.size());
  for (Index index = 0; index < rules.size(); ++index) {
    CellRule& rule = rules[index];
    rule.loss =
        as_enum<Loss>(losses.as_string(index), {{"gaussian", Loss::gaussian},
                                                {"robust", Loss::robust},
                                                {"censored", Loss::censored},
                                                {"ordinal", Loss::ordinal},
                                                {"imputed", Loss::imputed},
                                                {"absolute", Loss::absolute},
                                                {"poisson", Loss::poisson},
                                                {"binomial", Loss::binomial},
                                                {"negative_binomial", Loss::negative_binomial}});
    rule.constant = as_enum<LossConstant>(constants.as_string(index),
                                          {{"none", LossConstant::none},
                                           {"saturated", LossConstant::saturated},
                                           {"likelihood", LossConstant::likelihood}});
    rule.size = sizes(index);
    rule.width = widths(index);
    rule.bounds = bounds[index].doubles();
    rule.is_single_precision = precisions.as_bool(index);
  }
  return rules;
}

Noise as_noise(SexpView list) {
  Noise noise;
  noise.rules = as_rules(list["rules"]);
  const SexpView dispersions = list["dispersions"];
  for (Index index = 0; index < dispersions.size(); ++index) {
    noise.dispersions.push_back(
        as_enum<Dispersion>(dispersions.as_string(index), {{"known", Dispersion::fixed},
                                                           {"precision", Dispersion::precision},
                                                           {"size", Dispersion::size}}));
  }
  noise.feature_mode = list["features"].as_index();
  noise.min_variances = list["min_variances"].as_vector();
  for (const SexpView mode : list["modes"].as_list()) {
    ModeNoise& mode_noise = noise.modes.emplace_back();
    mode_noise.scales = mode["scales"].as_vector();
    mode_noise.observed_counts = mode["cells"].as_vector();
    mode_noise.varies_by_level = mode["varies_by_level"].as_bool();
    const double inverse_shape = mode["inverse_shape"].as_double();
    mode_noise.prior = {inverse_shape > 0 ? 1 / inverse_shape : HUGE_VAL,
                        mode["variance"].as_double()};
    if (std::isfinite(mode_noise.prior.shape))
      mode_noise.best_finite_shape = mode_noise.prior.shape;
  }
  return noise;
}

ProtectedSexp wrap_noise(const Noise& noise) {
  std::vector<ProtectedSexp> modes;
  for (const ModeNoise& mode : noise.modes) {
    modes.push_back(ProtectedSexp::create_list({{"scales", mode.scales},
                                                {"inverse_shape", 1 / mode.prior.shape},
                                                {"variance", mode.prior.variance}}));
  }
  return modes;
}

std::vector<ModeConstraint> as_constraints(SexpView list) {
  const std::vector<SexpView> coordinates = list["coordinates"].as_list();
  const std::vector<SexpView> fixed_columns = list["fixed_columns"].as_list();
  std::vector<ModeConstraint> modes;
  for (Index mode = 0; mode < coordinates.size(); ++mode) {
    modes.push_back({list["nonneg"].as_bool(mode), list["unimodal"].as_bool(mode),
                     list["orthogonal"].as_bool(mode)});
    if (!coordinates[mode].is_null()) {
      const arma::vec positions = coordinates[mode].as_vector();
      if (modes.back().unimodal) {
        modes.back().level_order = arma::stable_sort_index(positions);
      } else {
        modes.back().roughness.emplace(positions, list["knot_spacings"].as_vector()[mode]);
      }
    }
    if (!fixed_columns.empty()) modes.back().fixed_columns = fixed_columns[mode].as_matrix();
  }
  return modes;
}

StoppingRule as_stopping(SexpView options) {
  return {options["max_iter"].as_count(), options["tol"].as_double()};
}

ProtectedSexp wrap_status(Status status) {
  if (status == Status::converged) return "converged";
  return status == Status::increased ? "increased" : "max_iter";
}

}  // namespace rankfold
