// The elementwise losses. If z has a posterior variance v, the loss is its expectation or a bound
// on that, and the curvature is twice its derivative with respect to v.

template <typename Lanes>
struct CellTerms {
  Lanes loss;
  Lanes slope;
  Lanes curvature;
  Lanes residual_sum;
  Lanes count;
};

template <typename Lanes>
struct Logistic {
  Lanes softplus;     // log(1 + exp(t))
  Lanes probability;  // first derivative
  Lanes variance;     // second derivative
};

template <typename Lanes>
RANKFOLD_INLINE Logistic<Lanes> compute_logistic(Lanes t) {
  const Lanes tail = compute_exp(-compute_abs(t));
  const Lanes larger = 1 / (1 + tail);
  return {compute_max(t, Lanes{}) + compute_log1p(tail), select_lanes(t > 0, larger, tail * larger),
          tail * larger * larger};
}

// Knowles and Minka's tilted bound on E[softplus], which is exact in both tails. The tilt solves t
// = mean + (1 / 2 - plogis(t)) v, here by one Newton step from below. The bound is stationary in
// the tilt, so a low-precision exponential suffices for that step.
constexpr int kLowPrecisionTermCount = 3;

template <typename Lanes>
RANKFOLD_INLINE Logistic<Lanes> compute_expected_logistic(Lanes mean, Lanes v) {
  const Lanes absolute_mean = compute_abs(mean);
  Lanes t = compute_max(absolute_mean / (1 + 0.25 * v), absolute_mean - 0.5 * v);
  const Lanes odds = 1 + compute_exp<kLowPrecisionTermCount>(-t);
  t -= ((t - absolute_mean - 0.5 * v) * odds + v) * odds / (odds * odds + (odds - 1) * v);
  t = select_lanes(mean > 0, t, -t);
  Logistic<Lanes> terms = compute_logistic(t);
  terms.softplus += terms.probability * (mean - t) + 0.5 * terms.variance * v;
  return terms;
}

// Sparse counts are mostly 0, where the terms that are independent of z vanish. Requires x >= 0.
template <typename Lanes>
RANKFOLD_INLINE bool are_all_zero(Lanes x) {
  return reduce_sum(sum_parts(x)) == 0;
}

template <typename Lanes>
RANKFOLD_INLINE Lanes compute_x_log_ratio(Lanes x, Lanes denominator) {
  constexpr double kMinRatio = Format<Lanes>::kIsSingle ? 1e-30 : 1e-300;
  return x * compute_log(compute_max(x / denominator, broadcast<Lanes>(kMinRatio)));
}

template <typename Lanes>
RANKFOLD_INLINE CellTerms<Lanes> create_count_terms(Lanes loss, Lanes slope, Lanes curvature) {
  return {loss, slope, curvature, 2 * loss, broadcast<Lanes>(1)};
}

template <bool kHasVariance, typename Lanes>
RANKFOLD_INLINE CellTerms<Lanes> compute_binomial_terms(Lanes x, Lanes z, Lanes v, Lanes trials,
                                                        LossConstant constant) {
  const Logistic<Lanes> link = kHasVariance ? compute_expected_logistic(z, v) : compute_logistic(z);
  Lanes loss = trials * link.softplus - x * z;
  if (constant == LossConstant::saturated && !are_all_zero(x))
    loss += compute_x_log_ratio(x, trials) + compute_x_log_ratio(trials - x, trials);
  return create_count_terms(loss, trials * link.probability - x, trials * link.variance);
}

template <typename Lanes>
RANKFOLD_INLINE CellTerms<Lanes> compute_poisson_terms(Lanes x, Lanes z, Lanes v,
                                                       LossConstant constant) {
  // Capped so that a large trial step gives a large finite loss rather than an overflow.
  const Lanes mean = compute_exp(compute_min(z + 0.5 * v, broadcast<Lanes>(200)));
  Lanes loss = mean * (1 + compute_max(z + 0.5 * v - 200, Lanes{})) - x * z;
  if (constant == LossConstant::saturated) loss += compute_x_log_ratio(x, broadcast<Lanes>(1)) - x;
  return create_count_terms(loss, mean - x, mean);
}

// Skips the logarithm unless `constant` requests the deviance.
template <typename Lanes>
RANKFOLD_INLINE CellTerms<Lanes> compute_poisson_identity_terms(Lanes x, Lanes z,
                                                                LossConstant constant) {
  const Lanes ratio = x / compute_max(z, broadcast<Lanes>(1e-200));
  const Lanes loss = constant == LossConstant::none
                         ? Lanes{}
                         : x * compute_log(compute_max(ratio, broadcast<Lanes>(1e-300))) - x;
  return create_count_terms(loss, -ratio, Lanes{});
}

template <typename Lanes>
RANKFOLD_INLINE CellTerms<Lanes> compute_gaussian_terms(Lanes residual, Lanes v) {
  const Lanes square = residual * residual + v;
  return {0.5 * square, -residual, broadcast<Lanes>(1), square, broadcast<Lanes>(1)};
}

// A redescending loss: an outlier's influence decreases with its residual. Its curvature is
// majorized by the Gaussian one, so that the rows of complete data still share a Gram matrix.
template <typename Lanes>
RANKFOLD_INLINE CellTerms<Lanes> compute_robust_terms(Lanes residual, Lanes v, Lanes precision,
                                                      double width) {
  const Lanes ratio = precision * residual * residual * (1 / (width * width));
  const Lanes excess =
      compute_min(compute_max(ratio, broadcast<Lanes>(1)), broadcast<Lanes>(1e280));
  if (reduce_sum(sum_parts(excess)) == kLanesOf<Lanes>) return compute_gaussian_terms(residual, v);
  const Lanes clipped = compute_min(residual * residual, width * width / precision);
  return {0.5 * (clipped * (1 + compute_log(excess)) + v),
          select_lanes(ratio > 1, -clipped / residual, -residual), broadcast<Lanes>(1), clipped + v,
          broadcast<Lanes>(1)};
}

// The likelihood of a latent Gaussian value whose residual lies in [lower, upper]. Its expected
// square stands for the squared residual, which makes the noise's update an EM step. The deviance
// is that of the expected residual.
template <typename Lanes>
RANKFOLD_INLINE CellTerms<Lanes> compute_interval_terms(Lanes lower, Lanes upper, Lanes precision,
                                                        LossConstant constant) {
  const Lanes deviation = compute_rsqrt<4>(precision);
  const Lanes root = precision * deviation;
  const TruncatedNormal<Lanes> latent = compute_truncated_normal(lower * root, upper * root, root);
  const Lanes residual = latent.mean * deviation;
  const Lanes variance = deviation * deviation;
  const Lanes loss =
      constant == LossConstant::saturated ? 0.5 * residual * residual : latent.loss * variance;
  return {loss, -residual, compute_max(1 - latent.mean_square + latent.mean * latent.mean, Lanes{}),
          latent.mean_square * variance, broadcast<Lanes>(1)};
}

// The expectation over z is by two-point Gauss-Hermite quadrature. The Gaussian curvature would
// overstate what a wide category says about z, and so cost the weak components.
template <bool kHasVariance, typename Lanes>
RANKFOLD_INLINE CellTerms<Lanes> compute_ordinal_terms(const CellRule& rule, Lanes precision,
                                                       Lanes x, Lanes z, Lanes v) {
  double bounds[2][kLanesOf<Lanes>];
  store_partial(bounds[0], kLanesOf<Lanes>, x);
  for (Index lane = 0; lane < kLanesOf<Lanes>; ++lane) {
    const double* category = rule.bounds + static_cast<int>(bounds[0][lane]);
    bounds[0][lane] = category[0];
    bounds[1][lane] = category[1];
  }
  const Lanes lower = load_partial<Lanes>(bounds[0], kLanesOf<Lanes>) - z;
  const Lanes upper = load_partial<Lanes>(bounds[1], kLanesOf<Lanes>) - z;
  if (!kHasVariance) return compute_interval_terms(lower, upper, precision, rule.constant);
  const Lanes inverse_deviation = compute_rsqrt<4>(v + 1e-10);
  const Lanes deviation = (v + 1e-10) * inverse_deviation;
  const CellTerms<Lanes> above =
      compute_interval_terms(lower - deviation, upper - deviation, precision, rule.constant);
  const CellTerms<Lanes> below =
      compute_interval_terms(lower + deviation, upper + deviation, precision, rule.constant);
  return {0.5 * (above.loss + below.loss), 0.5 * (above.slope + below.slope),
          compute_max(0.5 * (above.slope - below.slope) * inverse_deviation, Lanes{}),
          0.5 * (above.residual_sum + below.residual_sum), above.count};
}

// Albert and Chib's bound, whose curvature is the Gaussian one, so that rows share a Gram matrix.
template <typename Lanes>
RANKFOLD_INLINE CellTerms<Lanes> compute_censored_terms(const CellRule& rule, Lanes precision,
                                                        Lanes x, Lanes z, Lanes v) {
  const CellTerms<Lanes> exact = compute_robust_terms(x - z, v, precision, rule.width);
  const CellTerms<Lanes> censored = compute_interval_terms(
      broadcast<Lanes>(-kUnbounded), rule.bounds[0] - z, precision, rule.constant);
  const auto is_exact = x > rule.bounds[0];
  return {select_lanes(is_exact, exact.loss, censored.loss + 0.5 * v),
          select_lanes(is_exact, exact.slope, censored.slope), exact.curvature,
          select_lanes(is_exact, exact.residual_sum, censored.residual_sum + v), exact.count};
}

template <bool kHasVariance, typename Lanes>
RANKFOLD_INLINE CellTerms<Lanes> compute_absolute_terms(Lanes residual, Lanes v, double width) {
  const Lanes absolute_residual = compute_abs(residual);
  const Lanes rms_residual =
      kHasVariance ? compute_sqrt(residual * residual + v + 1e-300) : absolute_residual;
  const Lanes inside = compute_min(rms_residual, broadcast<Lanes>(width));
  const Lanes weight = 1 / compute_max(rms_residual, broadcast<Lanes>(width));
  return {rms_residual + (width - inside) * (width - inside) * (0.5 / width), -residual * weight,
          weight, select_lanes(absolute_residual < width, absolute_residual, Lanes{}),
          select_lanes(absolute_residual < width, broadcast<Lanes>(1), Lanes{})};
}

template <Loss kLoss, bool kHasVariance, typename Lanes>
RANKFOLD_INLINE CellTerms<Lanes> compute_cell_terms(const CellRule& rule, Lanes scale, Lanes x,
                                                    Lanes z, Lanes v) {
  if constexpr (kLoss == Loss::absolute || kLoss == Loss::admm) {
    return compute_absolute_terms<kHasVariance>(x - z, v, rule.width);
  } else if constexpr (kLoss == Loss::poisson) {
    return compute_poisson_terms(x, z, v, rule.constant);
  } else if constexpr (kLoss == Loss::poisson_identity) {
    return compute_poisson_identity_terms(x, z, rule.constant);
  } else if constexpr (kLoss == Loss::binomial) {
    return compute_binomial_terms<kHasVariance>(x, z, v, broadcast<Lanes>(rule.size),
                                                rule.constant);
  } else if constexpr (kLoss == Loss::negative_binomial) {
    // x successes in x + size trials. Here z is the linear predictor minus log(size).
    return compute_binomial_terms<kHasVariance>(x, z, v, rule.size * scale + x, rule.constant);
  } else if constexpr (kLoss == Loss::robust) {
    return compute_robust_terms(x - z, v, rule.precision * scale, rule.width);
  } else if constexpr (kLoss == Loss::censored) {
    return compute_censored_terms(rule, rule.precision * scale, x, z, v);
  } else if constexpr (kLoss == Loss::ordinal) {
    return compute_ordinal_terms<kHasVariance>(rule, rule.precision * scale, x, z, v);
  } else {
    return compute_gaussian_terms(x - z, v);
  }
}

// A negative binomial cell's log size is its row's plus its column's, which avoids a logarithm per
// cell.
struct LogSizes {
  const double* rows;
  double column = 0;
};

struct VectorSums {
  Vector loss, count, residual_sum, weight;
};

template <Loss kLoss, bool kHasVariance, typename Lanes>
RANKFOLD_INLINE void apply_to_lanes(const CellRule& rule, const CellTile& tile, Index row,
                                    Index column, Index lanes, LogSizes sizes, VectorSums& sums) {
  constexpr bool kAbsolute = kLoss == Loss::absolute || kLoss == Loss::admm;
  const Lanes raw = load_partial<Lanes>(tile.values.column(column) + row, lanes, kMissing);
  const Lanes z = load_partial<Lanes>(tile.response.column(column) + row, lanes);
  const Lanes x = select_observed(raw, raw * tile.scale, kLoss == Loss::robust ? z : Lanes{});
  Lanes v{};
  if (kHasVariance)
    v = compute_max(load_partial<Lanes>(tile.curvature.column(column) + row, lanes) - z * z, v);
  Lanes present = select_observed(raw, broadcast<Lanes>(1));
  if (tile.weights.data != nullptr)
    present *= load_partial<Lanes>(tile.weights.column(column) + row, lanes);
  Lanes link = z;
  if (!kAbsolute && tile.offsets.data != nullptr)
    link += select_observed(raw, load_partial<Lanes>(tile.offsets.column(column) + row, lanes));
  Lanes scale = broadcast<Lanes>(1);
  if (kLoss != Loss::admm && tile.rows.scales != nullptr)
    scale = load_partial<Lanes>(tile.rows.scales + row, lanes, 1) * tile.columns.scales[column];

  if (kLoss == Loss::negative_binomial) {
    link += -sizes.column;
    if (tile.rows.scales != nullptr) link -= load_partial<Lanes>(sizes.rows + row, lanes);
  }

  const CellTerms<Lanes> terms = compute_cell_terms<kLoss, kHasVariance>(rule, scale, x, link, v);
  Lanes weight = present * rule.precision;
  if (kLoss != Loss::negative_binomial) weight *= scale;
  const Lanes curvature = weight * terms.curvature;
  const Lanes residual_sum = (kAbsolute ? present : weight) * terms.residual_sum;
  sums.loss += sum_parts(weight * terms.loss);
  sums.count += sum_parts(present * terms.count);
  sums.residual_sum += sum_parts(residual_sum);
  if (kLoss == Loss::absolute) sums.weight += sum_parts(curvature);
  if (!kAbsolute && tile.rows.residual_sums != nullptr)
    add_partial(tile.rows.residual_sums + row, lanes, residual_sum);

  Lanes response = -weight * terms.slope;
  if constexpr (kLoss == Loss::admm) {
    double* state = tile.state.column(column) + row;
    const Lanes multiplier = rule.multiplier_decay == 0
                                 ? Lanes{}
                                 : rule.multiplier_decay * (load_partial<Lanes>(state, lanes) - z);
    response = z + present * clip(x - z + multiplier, broadcast<Lanes>(rule.width));
    store_partial(state, lanes, response);
  } else if (tile.kind == Response::working) {
    response += curvature * z;
  } else if (tile.kind == Response::curvature) {
    response = curvature;
  }
  store_partial(tile.response.column(column) + row, lanes, response);
  if (kLoss != Loss::admm && tile.curvature.data != nullptr)
    store_partial(tile.curvature.column(column) + row, lanes, curvature);
}

// Adds the negative binomial's rising factorials, for the `height` rows of a column from `first`
// on. They vanish at 0, so the other counts are packed together.
inline void add_size_terms(const CellRule& rule, const CellTile& tile, Index first, Index height,
                           Index column, VectorSums& sums) {
  Index rows[kMaxTileHeight];
  double terms[kMaxTileHeight + kLanesOf<Wide>];
  double sizes[kMaxTileHeight + kLanesOf<Wide>];
  const double* values = tile.values.column(column);
  Index count = 0;
  for (Index row = first; row < first + height; ++row) {
    rows[count] = row;
    count += values[row] > 0 ? 1 : 0;
  }
  for (Index cell = 0; cell < count; ++cell) {
    terms[cell] = values[rows[cell]] * tile.scale;
    sizes[cell] = tile.rows.scales == nullptr
                      ? rule.size
                      : rule.size * tile.rows.scales[rows[cell]] * tile.columns.scales[column];
  }
  std::fill_n(terms + count, kLanesOf<Wide>, 0.0);
  std::fill_n(sizes + count, kLanesOf<Wide>, 1.0);
  for (Index cell = 0; cell < count; cell += kLanesOf<Wide>) {
    store_partial(terms + cell, kLanesOf<Wide>,
                  compute_log_rising_factorial(load_partial<Wide>(sizes + cell, kLanesOf<Wide>),
                                               load_partial<Wide>(terms + cell, kLanesOf<Wide>)));
  }
  double total = 0;
  for (Index cell = 0; cell < count; ++cell) {
    const double weight =
        tile.weights.data == nullptr ? 1 : tile.weights.column(column)[rows[cell]];
    const double loss = -rule.precision * weight * terms[cell];
    total += loss;
    if (tile.rows.residual_sums != nullptr) tile.rows.residual_sums[rows[cell]] += 2 * loss;
  }
  sums.loss[0] += total;
  sums.residual_sum[0] += 2 * total;
}

// The arguments are passed by value, so that they cannot alias the stores.
template <Loss kLoss, bool kHasVariance, typename Lanes>
CellSums apply_to_tile(const CellRule rule, const CellTile tile) {
  using Remainder = std::conditional_t<Format<Lanes>::kIsSingle, Lanes, Vector>;
  double logs[kLoss == Loss::negative_binomial ? kMaxTileHeight : kLanes] = {};
  const bool has_row_sizes = kLoss == Loss::negative_binomial && tile.rows.scales != nullptr;
  const Index rows = tile.values.rows;
  VectorSums sums{};
  for (Index row = 0; has_row_sizes && row < rows; row += kLanes)
    store(logs + row,
          compute_log(load_partial(tile.rows.scales + row, std::min(kLanes, rows - row), 1)));
  for (Index column = 0; column < tile.values.columns; ++column) {
    LogSizes sizes{logs};
    if (kLoss == Loss::negative_binomial)
      sizes.column = std::log(rule.size * (has_row_sizes ? tile.columns.scales[column] : 1));
    const Vector previous_sum = sums.residual_sum;
    sums.residual_sum = Vector{};
    Index row = 0;
    for (; row + kLanesOf<Lanes> <= rows; row += kLanesOf<Lanes>) {
      for (Index offset = row; offset < row + kLanesOf<Lanes>; offset += kCacheLine) {
        prefetch(tile.values.column(column) + offset, tile.values.columns * tile.values.stride);
        if (kLoss == Loss::admm)
          prefetch(tile.state.column(column) + offset, tile.state.columns * tile.state.stride);
      }
      apply_to_lanes<kLoss, kHasVariance, Lanes>(rule, tile, row, column, kLanesOf<Lanes>, sizes,
                                                 sums);
    }
    for (; row < rows; row += kLanesOf<Remainder>) {
      apply_to_lanes<kLoss, kHasVariance, Remainder>(
          rule, tile, row, column, std::min(kLanesOf<Remainder>, rows - row), sizes, sums);
    }
    if (kLoss == Loss::negative_binomial && rule.constant == LossConstant::likelihood) {
      for (row = 0; row < rows; row += kMaxTileHeight)
        add_size_terms(rule, tile, row, std::min(kMaxTileHeight, rows - row), column, sums);
    }
    if (tile.columns.residual_sums != nullptr)
      tile.columns.residual_sums[column] += reduce_sum(sums.residual_sum);
    sums.residual_sum += previous_sum;
  }
  return {reduce_sum(sums.loss), reduce_sum(sums.count), reduce_sum(sums.residual_sum),
          reduce_sum(sums.weight)};
}

template <Loss kLoss, typename Lanes = Vector>
CellSums apply_loss(const CellRule& rule, const CellTile& tile) {
  return tile.has_variance ? apply_to_tile<kLoss, true, Lanes>(rule, tile)
                           : apply_to_tile<kLoss, false, Lanes>(rule, tile);
}

template <Loss kLoss>
CellSums apply_in_either_precision(const CellRule& rule, const CellTile& tile) {
  return rule.is_single_precision ? apply_loss<kLoss, SingleWide>(rule, tile)
                                  : apply_loss<kLoss, Wide>(rule, tile);
}

inline CellSums apply_rule(const CellRule& rule, const CellTile& tile) {
  switch (rule.loss) {
    case Loss::admm:
      return apply_to_tile<Loss::admm, false, Vector>(rule, tile);
    case Loss::poisson_identity:
      return apply_to_tile<Loss::poisson_identity, false, Wide>(rule, tile);
    case Loss::absolute:
      return apply_loss<Loss::absolute>(rule, tile);
    case Loss::robust:
      return apply_loss<Loss::robust>(rule, tile);
    case Loss::censored:
      return apply_loss<Loss::censored, Wide>(rule, tile);
    case Loss::ordinal:
      return apply_in_either_precision<Loss::ordinal>(rule, tile);
    case Loss::poisson:
      return apply_loss<Loss::poisson, Wide>(rule, tile);
    case Loss::binomial:
      return apply_in_either_precision<Loss::binomial>(rule, tile);
    case Loss::negative_binomial:
      return apply_in_either_precision<Loss::negative_binomial>(rule, tile);
    case Loss::imputed:
    case Loss::gaussian:
      break;
  }
  return apply_loss<Loss::gaussian>(rule, tile);
}
