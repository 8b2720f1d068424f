#include "trace/symbolic/general_sizes.h"

namespace fusee::tracing {
namespace {

using sym::Atom;
using sym::Expr;

constexpr int64_t kLeastGeneralSize = 2;

bool is_degenerate(const Expr& size) { return size.is_constant() && size.value() < kLeastGeneralSize; }

/// A remainder is no size: it is asked about to check that something divides.
bool is_general_size(const Expr& expr) {
  bool has_remainder = false;
  expr.for_each_atom([&](const Atom& atom) { has_remainder = has_remainder || atom.kind == Atom::Kind::Mod; });
  return !has_remainder && expr.bounds().hi >= kLeastGeneralSize;
}

/// Counts each size from two, so that plain bounds can tell the sign of a polynomial.
std::optional<Expr> enlarge(const Atom& atom) {
  const auto [lo, hi] = atom.bounds;
  if (atom.kind != Atom::Kind::Parameter || lo < 0 || lo >= kLeastGeneralSize || hi < kLeastGeneralSize) return {};
  return Expr::parameter(atom.parameter, {0, hi - kLeastGeneralSize}, atom.estimate) + kLeastGeneralSize;
}

}  // namespace

std::optional<int> compare_in_general(const Expr& a, const Expr& b) {
  if (a.bounds().lo < 0 || b.bounds().lo < 0) return std::nullopt;
  if (is_degenerate(b) && is_general_size(a)) return 1;
  if (is_degenerate(a) && is_general_size(b)) return -1;
  const sym::Bounds difference = (a - b).rewrite(enlarge).bounds();
  if (difference.lo > 0) return 1;
  return difference.hi < 0 ? std::optional(-1) : std::nullopt;
}

}  // namespace fusee::tracing
