#include "bindings_objects.h"

#include <algorithm>
#include <csetjmp>

namespace rankfold {
namespace {

// R's continuation token, which holds a longjmp while the C++ frames unwind. Rcpp's `unwindProtect`
// allocates one at every call; this one is allocated once, when the package loads.
SEXP unwind_token = nullptr;

}  // namespace

void call_r_api(const std::function<void()>& action) {
  std::jmp_buf jump_buffer;
  // NOLINTNEXTLINE(cert-err52-cpp): an exception may not pass through R's C frames.
  if (setjmp(jump_buffer) != 0) throw Rcpp::LongjumpException(unwind_token);
  const std::function<void()>* pending = &action;
  R_UnwindProtect(
      [](void* data) {
        (**static_cast<const std::function<void()>**>(data))();
        return R_NilValue;
      },
      &pending,
      [](void* target, Rboolean jumped) {
        if (jumped == TRUE) std::longjmp(*static_cast<std::jmp_buf*>(target), 1);
      },
      &jump_buffer, unwind_token);
}

SexpView SexpView::operator[](std::string_view name) const {
  SEXP found = R_NilValue;
  call_r_api([&] {
    SEXP names = Rf_getAttrib(object_, R_NamesSymbol);
    for (R_xlen_t index = Rf_xlength(names); index-- > 0;) {
      if (name == CHAR(STRING_ELT(names, index))) found = VECTOR_ELT(object_, index);
    }
  });
  return found;
}

std::vector<SexpView> SexpView::as_list() const {
  std::vector<SexpView> items(size(), R_NilValue);
  call_r_api([&] {
    R_xlen_t index = 0;
    for (SexpView& item : items) item = VECTOR_ELT(object_, index++);
  });
  return items;
}

Index SexpView::size() const { return static_cast<Index>(Rf_xlength(object_)); }

Index SexpView::rows() const {
  int rows = 0;
  call_r_api([&] { rows = Rf_nrows(object_); });
  return static_cast<Index>(rows);
}

Index SexpView::columns() const {
  int columns = 0;
  call_r_api([&] { columns = Rf_ncols(object_); });
  return static_cast<Index>(columns);
}

const double* SexpView::doubles() const {
  const double* values = nullptr;
  if (!is_null()) call_r_api([&] { values = REAL_RO(object_); });
  return values;
}

const int* SexpView::integers() const {
  const int* values = nullptr;
  if (!is_null()) call_r_api([&] { values = INTEGER_RO(object_); });
  return values;
}

double SexpView::as_double(Index index) const {
  if (index >= size()) throw std::out_of_range("`index` exceeds the length of the R vector");
  if (is_double()) return doubles()[index];
  const int value = integers()[index];
  return value == NA_INTEGER ? NA_REAL : value;
}

std::string_view SexpView::as_string(Index index) const {
  const char* text = nullptr;
  call_r_api([&] { text = CHAR(STRING_ELT(object_, static_cast<R_xlen_t>(index))); });
  return text;
}

arma::vec SexpView::as_vector() const {
  if (is_double()) return {doubles(), size()};
  arma::vec numbers(size());
  const int* values = integers();
  std::transform(values, values + size(), numbers.begin(),
                 [](int value) { return value == NA_INTEGER ? NA_REAL : value; });
  return numbers;
}

arma::mat SexpView::as_matrix() const {
  if (is_double()) return {doubles(), rows(), columns()};
  arma::mat numbers = as_vector();
  numbers.reshape(rows(), columns());
  return numbers;
}

std::vector<arma::mat> SexpView::as_matrices() const {
  std::vector<arma::mat> matrices;
  for (const SexpView item : as_list()) matrices.push_back(item.as_matrix());
  return matrices;
}

arma::uvec SexpView::as_indices() const { return arma::conv_to<arma::uvec>::from(as_vector()) - 1; }

ProtectedSexp::ProtectedSexp(const std::function<SEXP()>& make) {
  SEXP token = nullptr;
  call_r_api([&] {
    object_ = PROTECT(make());
    token = Rcpp::Rcpp_PreciousPreserve(object_);
    UNPROTECT(1);
  });
  protection_ = {token, Rcpp::Rcpp_PreciousRelease};
}

ProtectedSexp ProtectedSexp::allocate_vector(SEXPTYPE type, Index size) {
  return ProtectedSexp(
      std::function([&] { return Rf_allocVector(type, static_cast<R_xlen_t>(size)); }));
}

ProtectedSexp ProtectedSexp::allocate_matrix(SEXPTYPE type, Index rows, Index columns) {
  return ProtectedSexp(std::function(
      [&] { return Rf_allocMatrix(type, static_cast<int>(rows), static_cast<int>(columns)); }));
}

ProtectedSexp::ProtectedSexp(double number) : ProtectedSexp(allocate_vector(REALSXP, 1)) {
  *REAL(object_) = number;
}

ProtectedSexp::ProtectedSexp(bool flag) : ProtectedSexp(allocate_vector(LGLSXP, 1)) {
  *LOGICAL(object_) = flag ? 1 : 0;
}

ProtectedSexp::ProtectedSexp(const std::vector<std::string>& texts)
    : ProtectedSexp(allocate_vector(STRSXP, texts.size())) {
  call_r_api([&] {
    R_xlen_t index = 0;
    for (const std::string& text : texts) SET_STRING_ELT(object_, index++, Rf_mkChar(text.c_str()));
  });
}

ProtectedSexp::ProtectedSexp(const arma::vec& numbers)
    : ProtectedSexp(allocate_vector(REALSXP, numbers.n_elem)) {
  std::copy(numbers.begin(), numbers.end(), REAL(object_));
}

ProtectedSexp::ProtectedSexp(const arma::mat& matrix)
    : ProtectedSexp(allocate_matrix(REALSXP, matrix.n_rows, matrix.n_cols)) {
  std::copy(matrix.begin(), matrix.end(), REAL(object_));
}

ProtectedSexp::ProtectedSexp(const std::vector<arma::mat>& matrices)
    : ProtectedSexp(std::vector<ProtectedSexp>(matrices.begin(), matrices.end())) {}

ProtectedSexp::ProtectedSexp(const std::vector<ProtectedSexp>& items)
    : ProtectedSexp(allocate_vector(VECSXP, items.size())) {
  R_xlen_t index = 0;
  for (const ProtectedSexp& item : items) SET_VECTOR_ELT(object_, index++, item);
}

ProtectedSexp ProtectedSexp::create_list(const std::vector<Field>& fields) {
  std::vector<std::string> names;
  std::vector<ProtectedSexp> items;
  for (const auto& [name, item] : fields) {
    names.emplace_back(name);
    items.push_back(item);
  }
  ProtectedSexp list(items);
  const ProtectedSexp labels(names);
  call_r_api([&] { Rf_setAttrib(list, R_NamesSymbol, labels); });
  return list;
}

}  // namespace rankfold

// The token is preserved through a cons cell, since Rcpp releases the token itself when it resumes
// the longjmp.
// [[Rcpp::init]]
void initialize_unwind_token(DllInfo* /*library*/) {
  rankfold::unwind_token = PROTECT(R_MakeUnwindCont());
  R_PreserveObject(Rf_cons(rankfold::unwind_token, R_NilValue));
  UNPROTECT(1);
}
