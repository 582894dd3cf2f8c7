#ifndef RANKFOLD_BINDINGS_OBJECTS_H
#define RANKFOLD_BINDINGS_OBJECTS_H

// Reads and allocates R objects so that no longjmp skips a destructor. R longjmps on any allocation
// failure, and even reading allocates for an ALTREP vector such as `1:n`. Rcpp's classes do not
// guard against that.

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "support/armadillo.h"

namespace rankfold {

// Runs `action`, which calls R's API. If R longjmps, the C++ frames unwind, and the error or
// interrupt then propagates unchanged. `action` must not throw, or own objects with destructors.
void call_r_api(const std::function<void()>& action);

// A non-owning view of an argument that the R code has validated.
class SexpView {
 public:
  SexpView(SEXP object) : object_(object) {}  // NOLINT(google-explicit-constructor)

  // The list element `name`, or NULL if there is none.
  SexpView operator[](std::string_view name) const;
  [[nodiscard]] std::vector<SexpView> as_list() const;
  [[nodiscard]] SEXP object() const { return object_; }
  [[nodiscard]] bool is_null() const { return object_ == R_NilValue; }
  [[nodiscard]] bool is_double() const { return TYPEOF(object_) == REALSXP; }
  [[nodiscard]] Index size() const;
  [[nodiscard]] Index rows() const;
  [[nodiscard]] Index columns() const;

  // Pointers into R's memory, or null for NULL.
  [[nodiscard]] const double* doubles() const;
  [[nodiscard]] const int* integers() const;

  [[nodiscard]] double as_double(Index index = 0) const;
  [[nodiscard]] Index as_count() const { return static_cast<Index>(as_double()); }
  [[nodiscard]] bool as_bool(Index index = 0) const { return as_double(index) != 0; }
  [[nodiscard]] std::string_view as_string(Index index = 0) const;
  [[nodiscard]] arma::vec as_vector() const;
  [[nodiscard]] arma::mat as_matrix() const;
  [[nodiscard]] std::vector<arma::mat> as_matrices() const;
  // These convert R's 1-based indices to 0-based ones.
  [[nodiscard]] Index as_index() const { return as_count() - 1; }
  [[nodiscard]] arma::uvec as_indices() const;

 private:
  SEXP object_;
};

// A newly allocated R object, protected from garbage collection until the last copy is destroyed.
class ProtectedSexp {
 public:
  using Field = std::pair<const char*, ProtectedSexp>;

  // NOLINTBEGIN(google-explicit-constructor)
  ProtectedSexp(double number);
  ProtectedSexp(bool flag);
  ProtectedSexp(const char* text) : ProtectedSexp(std::vector<std::string>{text}) {}
  ProtectedSexp(const std::vector<std::string>& texts);
  ProtectedSexp(const std::vector<double>& numbers) : ProtectedSexp(arma::vec(numbers)) {}
  ProtectedSexp(const arma::vec& numbers);
  ProtectedSexp(const arma::mat& matrix);
  ProtectedSexp(const std::vector<arma::mat>& matrices);
  ProtectedSexp(const std::vector<ProtectedSexp>& items);
  operator SEXP() const { return object_; }
  // NOLINTEND(google-explicit-constructor)

  static ProtectedSexp create_list(const std::vector<Field>& fields);
  // The caller must initialize the elements.
  static ProtectedSexp allocate_vector(SEXPTYPE type, Index size);
  static ProtectedSexp allocate_matrix(SEXPTYPE type, Index rows, Index columns);

 private:
  explicit ProtectedSexp(const std::function<SEXP()>& make);

  SEXP object_ = nullptr;
  std::shared_ptr<SEXPREC> protection_;
};

}  // namespace rankfold

#endif
