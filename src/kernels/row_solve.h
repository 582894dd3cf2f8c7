// Batched solves of small symmetric systems by L D L' factorization, one row per SIMD lane.
//
// The solver computes a step from the current point, with a relative jitter on the diagonal just
// above rounding error. A rank-deficient system then takes its shortest step, and never increases
// the objective.

constexpr double kDiagonalJitter = 1e-13;

template <typename Lanes>
RANKFOLD_INLINE Lanes compute_dot(const Lanes* a, const Lanes* b, Index count) {
  Lanes even{};
  Lanes odd{};
  Index i = 0;
  for (; i + 2 <= count; i += 2) {
    even += a[i] * b[i];
    odd += a[i + 1] * b[i + 1];
  }
  return i < count ? even + odd + a[i] * b[i] : even + odd;
}

template <typename Lanes>
class LaneSolver {
 public:
  static constexpr Index kCount = kLanesOf<Lanes>;

  explicit LaneSolver(const RowProblems& problems)
      : problems_(problems),
        order_(problems.solution.columns),
        memory_(new double[((2 * order_ + 6) * order_ + 1) * kCount]) {
    void* start = memory_.get();
    std::size_t capacity = sizeof(Lanes) + 1;
    gram_ = static_cast<Lanes*>(std::align(sizeof(Lanes), 1, start, capacity));
    factor_ = gram_ + order_ * order_;
    inverse_pivot_ = factor_ + order_ * order_;
    x_ = inverse_pivot_ + order_;
    b_ = x_ + order_;
    step_ = b_ + order_;
    lasso_ = step_ + order_;
    is_free_ = lasso_ + order_;
  }

  void solve(Index first, Index rows) {
    const bool is_shared = problems_.gram.rows == 1;
    const bool is_bounded = problems_.nonnegative > 0 || problems_.lasso.data != nullptr;
    for (row_ = first; row_ < rows; row_ += kCount) {
      lanes_ = std::min(kCount, rows - row_);
      const bool new_gram = !is_shared || row_ == first;
      if (new_gram) read_gram();
      for (Index i = 0; i < order_; ++i) {
        x_[i] = load_column(problems_.solution.as_const(), i);
        b_[i] = load_column(problems_.right_side, i);
      }
      if (is_bounded) {
        solve_active_set();
      } else {
        if (new_gram) factorize_all();
        solve_unconstrained();
      }
      for (Index i = 0; i < order_; ++i)
        store_partial(problems_.solution.column(i) + row_, lanes_, x_[i]);
      if (problems_.covariance.data == nullptr ||
          (is_shared && row_ + kCount < problems_.solution.rows))
        continue;
      if (is_bounded) factorize_all();
      write_inverse(is_shared ? 0 : row_, is_shared ? 1 : lanes_);
    }
  }

 private:
  [[nodiscard]] RANKFOLD_INLINE Lanes load_column(Input matrix, Index column) const {
    if (matrix.rows == 1) return broadcast<Lanes>(*matrix.column(column));
    return load_partial<Lanes>(matrix.column(column) + row_, lanes_);
  }

  [[nodiscard]] RANKFOLD_INLINE Lanes compute_negative_gradient(Index i) const {
    return b_[i] - compute_dot(gram_ + i * order_, x_, order_);
  }

  void read_gram() {
    for (Index i = 0; i < order_; ++i) {
      for (Index j = 0; j <= i; ++j) {
        gram_[i * order_ + j] = gram_[j * order_ + i] =
            load_column(problems_.gram, get_packed_size(i) + j);
      }
      gram_[i * order_ + i] += problems_.ridge[i];
    }
  }

  // L goes in the lower triangle and L' in the upper, so that every dot product reads a row.
  void factorize() {
    for (Index j = 0; j < order_; ++j) {
      if (problems_.check_interrupt != nullptr) problems_.check_interrupt();
      const Lanes* row = factor_ + j * order_;
      Lanes* scaled = step_;
      for (Index k = 0; k < j; ++k) scaled[k] = factor_[k * order_ + k] * row[k];
      const Lanes diagonal = gram_[j * order_ + j];
      const Lanes pivot = (1 + 2 * kDiagonalJitter) * diagonal - compute_dot(row, scaled, j);
      const Lanes usable =
          select_lanes(pivot > kDiagonalJitter * diagonal + 1e-290, is_free_[j], Lanes{});
      factor_[j * order_ + j] = select_lanes(usable > 0, pivot, broadcast<Lanes>(1));
      inverse_pivot_[j] = usable / factor_[j * order_ + j];
      for (Index i = j + 1; i < order_; ++i) {
        const Lanes entry = gram_[j * order_ + i] - compute_dot(factor_ + i * order_, scaled, j);
        factor_[i * order_ + j] = factor_[j * order_ + i] = entry * inverse_pivot_[j];
      }
    }
  }

  void factorize_all() {
    for (Index i = 0; i < order_; ++i) is_free_[i] = broadcast<Lanes>(1);
    factorize();
  }

  void solve_triangular() {
    for (Index i = 0; i < order_; ++i) step_[i] -= compute_dot(factor_ + i * order_, step_, i);
    for (Index i = order_; i-- > 0;) {
      step_[i] = step_[i] * inverse_pivot_[i] -
                 compute_dot(factor_ + i * order_ + i + 1, step_ + i + 1, order_ - i - 1);
    }
  }

  void solve_unconstrained() {
    for (Index i = 0; i < order_; ++i) step_[i] = compute_negative_gradient(i);
    solve_triangular();
    for (Index i = 0; i < order_; ++i) x_[i] += step_[i];
  }

  // An active-set method: coordinate descent frees variables from zero, and Newton steps minimise
  // over the free set. Each round decreases the objective and ends on a new face, so it terminates.
  void solve_active_set() {
    for (Index i = 0; i < order_; ++i) {
      lasso_[i] = problems_.lasso.data == nullptr ? Lanes{} : load_column(problems_.lasso, i);
      if (i < problems_.nonnegative) x_[i] = compute_max(x_[i], Lanes{});
    }
    for (Index round = 0; round < 10 + 3 * order_; ++round) {
      if (!run_coordinate_descent() && round > 0) return;
      run_coordinate_descent();
      for (Index attempt = 0; attempt <= order_ && !take_newton_step(); ++attempt) {
      }
    }
  }

  // Returns whether any variable became nonzero.
  bool run_coordinate_descent() {
    Lanes freed{};
    for (Index i = 0; i < order_; ++i) {
      const Lanes diagonal = gram_[i * order_ + i];
      const Lanes right_side = compute_negative_gradient(i) + diagonal * x_[i];
      Lanes shrunk = right_side - clip(right_side, lasso_[i]);
      if (i < problems_.nonnegative) shrunk = compute_max(shrunk, Lanes{});
      shrunk =
          select_lanes(compute_abs(shrunk) > kDiagonalJitter * compute_abs(b_[i]), shrunk, Lanes{});
      const Lanes updated = select_lanes(diagonal > 1e-290, shrunk / diagonal, x_[i]);
      freed += select_lanes(x_[i] == 0, compute_abs(updated), Lanes{});
      x_[i] = updated;
    }
    return reduce_sum(sum_parts(freed)) > 0;
  }

  // 1 in the lanes where variable `i` may not change sign.
  [[nodiscard]] RANKFOLD_INLINE Lanes get_sign_constraint_mask(Index i) const {
    if (i < problems_.nonnegative) return broadcast<Lanes>(1);
    return select_lanes(lasso_[i] > 0, broadcast<Lanes>(1), Lanes{});
  }

  // The step length at which variable `i` reaches zero; above 1 if it does not.
  [[nodiscard]] RANKFOLD_INLINE Lanes compute_zero_crossing(Index i) const {
    return select_lanes(get_sign_constraint_mask(i) * x_[i] * step_[i] < 0, -x_[i] / step_[i],
                        broadcast<Lanes>(2));
  }

  // Returns whether every lane took the full step.
  bool take_newton_step() {
    for (Index i = 0; i < order_; ++i)
      is_free_[i] = select_lanes(x_[i] == 0, 1 - get_sign_constraint_mask(i), broadcast<Lanes>(1));
    factorize();
    for (Index i = 0; i < order_; ++i) {
      step_[i] = is_free_[i] *
                 (compute_negative_gradient(i) - (select_lanes(x_[i] > 0, lasso_[i], -lasso_[i])));
    }
    solve_triangular();
    Lanes step_length = broadcast<Lanes>(1);
    for (Index i = 0; i < order_; ++i)
      step_length = compute_min(step_length, compute_zero_crossing(i));
    for (Index i = 0; i < order_; ++i) {
      x_[i] = select_lanes(compute_zero_crossing(i) <= step_length, Lanes{},
                           x_[i] + step_length * step_[i]);
    }
    return reduce_sum(sum_parts(1 - step_length)) == 0;
  }

  // Takahashi's recurrence, from the last row up. The inverse overwrites the Gram matrix.
  void write_inverse(Index row, Index lanes) {
    Lanes* inverse = gram_;
    for (Index j = order_; j-- > 0;) {
      const Index trailing_count = order_ - j - 1;
      const Lanes* upper = factor_ + j * order_ + j + 1;
      for (Index i = order_; i-- > j;) {
        Lanes entry = -compute_dot(upper, inverse + i * order_ + j + 1, trailing_count);
        if (i == j) entry += inverse_pivot_[j];
        inverse[i * order_ + j] = inverse[j * order_ + i] = entry;
        store_partial(problems_.covariance.column(get_packed_size(i) + j) + row, lanes, entry);
      }
      double logarithms[kCount];
      store_partial(logarithms, kCount, compute_log(factor_[j * order_ + j]));
      for (Index lane = 0; lane < lanes; ++lane) *problems_.log_determinant -= logarithms[lane];
    }
  }

  const RowProblems& problems_;
  Index order_;
  std::unique_ptr<double[]> memory_;
  Lanes* gram_ = nullptr;
  Lanes* factor_ = nullptr;
  Lanes* inverse_pivot_ = nullptr;
  Lanes* x_ = nullptr;
  Lanes* b_ = nullptr;
  Lanes* step_ = nullptr;
  Lanes* lasso_ = nullptr;
  Lanes* is_free_ = nullptr;
  Index row_ = 0;
  Index lanes_ = 0;
};

// Above this order, a `Wide` solver's matrices exceed the L1 and L2 caches.
constexpr Index kMaxWideOrder = 24;

inline void solve_rows(const RowProblems& problems) {
  const Index rows = problems.solution.rows;
  const bool is_small = problems.solution.columns <= kMaxWideOrder;
  // A shared inverse is written from a single lane, with the last rows.
  const bool one_inverse = problems.gram.rows == 1 && problems.covariance.data != nullptr;
  const Index max_wide_rows = is_small && rows > 0 ? rows - (one_inverse ? 1 : 0) : 0;
  const Index wide_rows = max_wide_rows - max_wide_rows % kLanesOf<Wide>;
  if (wide_rows > 0) LaneSolver<Wide>(problems).solve(0, wide_rows);
  if (wide_rows < rows) LaneSolver<Vector>(problems).solve(wide_rows, rows);
}
